#include "mpi/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LIBRARY_VERSION_MAX = 8192 /* MPICH's, the larger */ };

static char own_dir[PATH_MAX];

/* At load time, because the loader's path may be relative and the program may change folder. */
__attribute__((constructor)) static void find_own_dir(void)
{
    Dl_info self;
    if (!*own_dir && dladdr(own_dir, &self) && realpath(self.dli_fname, own_dir))
        *strrchr(own_dir, '/') = '\0';
}

struct search {
    size_t skip;
    const char *name;
};

static int name_object(struct dl_phdr_info *object, size_t size, void *subject)
{
    (void)size;
    struct search *search = subject;
    search->name = object->dlpi_name;
    return search->skip-- == 0;
}

static bool is_in_front(const void *symbol)
{
    Dl_info owner, self;
    return dladdr(symbol, &owner) && dladdr(own_dir, &self) && owner.dli_fbase == self.dli_fbase;
}

/* An interpreter loads MPI out of sight, as a dependency of its own modules. */
void *loader_find_in_mpi(const char *name)
{
    struct search search = {0};
    for (size_t next = 1; dl_iterate_phdr(name_object, &search); search.skip = next++) {
        void *object = dlopen(search.name, RTLD_LAZY | RTLD_NOLOAD);
        void *symbol = object ? dlsym(object, name) : NULL;
        if (object) dlclose(object);
        if (symbol && !is_in_front(symbol)) return symbol;
    }
    /* There is no code to return, since those are the library's too. */
    fprintf(stderr, "sinew: MPI was called, but no shared library that is loaded has %s\n", name);
    abort();
}

static const char *family_of(void *mpi, const char *path)
{
    /* MPI-5's standard ABI is a third, whoever implements it. */
    if (strstr(path, "libmpi_abi")) return NULL;
    if (dlsym(mpi, "ompi_mpi_comm_world")) return "openmpi";
    char version[LIBRARY_VERSION_MAX] = "";
    int (*describe)(char *, int *) = dlsym(mpi, "PMPI_Get_library_version");
    if (describe) describe(version, &(int){0});
    return strstr(version, "MPICH") || strstr(version, "MVAPICH") || strstr(version, "Intel(R) MPI")
               ? "mpich"
               : NULL;
}

static void *open_module(void *mpi, const char *mpi_path)
{
    const char *family = family_of(mpi, mpi_path);
    char path[PATH_MAX + NAME_MAX];
    find_own_dir(); /* another library's constructor may start MPI before ours has run */
    snprintf(path, sizeof path, "%s/libsinew-mpi-%s.so", own_dir, family ? family : "");
    void *module = family ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!module)
        fprintf(stderr, "sinew: the MPI bridge passes every call to %s: %s\n", mpi_path,
                family ? dlerror() : "it is of neither Open MPI's family nor MPICH's");
    return module;
}

static void *module;

/* Also makes MPI's names global, for the module to use. */
static void load_module(void)
{
    Dl_info owner;
    dladdr(loader_find_in_mpi("PMPI_Alltoallv"), &owner);
    void *mpi = dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    module = open_module(mpi, owner.dli_fname);
}

void *loader_find_in_module(const char *name)
{
    static pthread_once_t loading = PTHREAD_ONCE_INIT;
    pthread_once(&loading, load_module);
    return module ? dlsym(module, name) : NULL;
}
