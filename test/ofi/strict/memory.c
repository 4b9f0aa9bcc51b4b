/* Memory regions, under each mr_mode bit. */
#include "ofi/strict/strict.h"

static bool has_mode(const struct domain *domain, int mode)
{
    return domain->info->domain_attr->mr_mode & mode;
}

static struct memory *memory_with_key(struct domain *domain, uint64_t key)
{
    list_for_each (item, &domain->regions) {
        struct memory *memory = container_of(item, struct memory, item);
        if (memory->key == key) return memory;
    }
    return NULL;
}

static int close_memory(struct fid *fid)
{
    struct memory *memory = (struct memory *)fid;
    if (memory->uses) violation("a region was closed while an operation was using it");
    if (memory->endpoint) memory->endpoint->regions--;
    memory->domain->children--;
    list_remove(&memory->item);
    free(memory);
    return 0;
}

static int bind_memory(struct fid *fid, struct fid *other, uint64_t flags)
{
    struct memory *memory = (struct memory *)fid;
    struct endpoint *endpoint = (struct endpoint *)other;
    if (!has_mode(memory->domain, FI_MR_ENDPOINT)) return -FI_ENOSYS;
    if (flags || other->fclass != FI_CLASS_EP || memory->endpoint || !endpoint->enabled)
        return -FI_EINVAL;
    memory->endpoint = endpoint;
    endpoint->regions++;
    return 0;
}

static int enable_memory(struct fid *fid, int command, void *argument)
{
    (void)argument;
    struct memory *memory = (struct memory *)fid;
    if (command != FI_ENABLE || !has_mode(memory->domain, FI_MR_ENDPOINT)) return -FI_ENOSYS;
    if (!memory->endpoint) return -FI_EINVAL;
    memory->enabled = true;
    memory->fid.key = memory->key;
    return 0;
}

static int register_memory(struct fid *fid, const void *base, size_t bytes, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **region,
                           void *context)
{
    static struct fi_ops ops = {sizeof ops, close_memory, bind_memory, .control = enable_memory};
    static _Atomic uint64_t last_key = UINT64_C(1) << 40;
    struct domain *domain = (struct domain *)fid;
    if (offset || flags) return -FI_EINVAL;
    if (has_mode(domain, FI_MR_PROV_KEY)) key = ++last_key;
    if (memory_with_key(domain, key)) return -FI_ENOKEY;
    struct memory *memory = zeroed(sizeof *memory);
    bool enabled = !has_mode(domain, FI_MR_ENDPOINT);
    *memory =
        (struct memory){{{FI_CLASS_MR, context, &ops}, memory, enabled ? key : FI_KEY_NOTAVAIL},
                        .domain = domain,
                        .base = (char *)base,
                        .bytes = bytes,
                        .access = access,
                        .key = key,
                        .enabled = enabled};
    list_append(&domain->regions, &memory->item);
    domain->children++;
    *region = &memory->fid;
    return 0;
}

struct fi_ops_mr memory_ops = {sizeof memory_ops, .reg = register_memory};

static bool allows(const struct memory *memory, uint64_t offset, size_t bytes, uint64_t access)
{
    return memory->enabled && (memory->access & access) == access && offset <= memory->bytes &&
           bytes <= memory->bytes - offset;
}

int memory_check_local(struct endpoint *endpoint, const struct iovec *buffer, void *descriptor,
                       uint64_t access, struct memory **memory)
{
    *memory = NULL;
    if (!buffer->iov_len || (!descriptor && !has_mode(endpoint->domain, FI_MR_LOCAL))) return 0;
    list_for_each (item, &endpoint->domain->regions)
        if (container_of(item, struct memory, item) == descriptor) *memory = descriptor;
    if (!*memory) return -FI_EINVAL;
    uint64_t offset = (uintptr_t)buffer->iov_base - (uintptr_t)(*memory)->base;
    return allows(*memory, offset, buffer->iov_len, access) ? 0 : -FI_EINVAL;
}

char *memory_find_remote(struct endpoint *endpoint, const struct fi_rma_iov *place, uint64_t access)
{
    struct memory *memory = memory_with_key(endpoint->domain, place->key);
    if (!memory || (memory->endpoint && memory->endpoint != endpoint)) return NULL;
    uint64_t offset = place->addr;
    if (has_mode(endpoint->domain, FI_MR_VIRT_ADDR)) offset -= (uintptr_t)memory->base;
    return allows(memory, offset, place->len, access) ? memory->base + offset : NULL;
}
