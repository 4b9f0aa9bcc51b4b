/* libsinew-mpi.so. Open MPI and MPICH differ in every handle and constant, so this knows neither:
 * it finds which one the process has, and jumps to the module that was compiled for that. */
#include "mpi/calls.h"
#include "util/compiler.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A handle is a pointer or an int, and either is passed in one word. */
typedef uintptr_t MPI_Comm, MPI_Datatype, MPI_Op;
typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count;

enum { LIBRARY_VERSION_MAX = 8192 /* MPICH's, the larger */ };

static void load(void);
static pthread_once_t loading = PTHREAD_ONCE_INIT;

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FORWARD(name, form, parameters, arguments)                                                 \
    typedef int type_of_##name##form parameters;                                                   \
    static type_of_##name##form first_##name##form;                                                \
    static type_of_##name##form *_Atomic target_##name##form = first_##name##form;                 \
    static int first_##name##form parameters                                                       \
    {                                                                                              \
        pthread_once(&loading, load);                                                              \
        return target_##name##form arguments;                                                      \
    }                                                                                              \
    EXPORTED type_of_##name##form MPI_##name##form;                                                \
    int MPI_##name##form parameters                                                                \
    {                                                                                              \
        return target_##name##form arguments;                                                      \
    }
// NOLINTEND(bugprone-macro-parentheses)
ALL_CALLS(FORWARD)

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

/* An interpreter loads MPI out of sight, as a dependency of its own modules. This makes its names
 * global, for our module to use. */
static void *find_mpi(const char **path)
{
    struct search search = {0};
    for (size_t next = 1; dl_iterate_phdr(name_object, &search); search.skip = next++) {
        void *object = dlopen(search.name, RTLD_LAZY | RTLD_NOLOAD);
        void *symbol = object ? dlsym(object, "PMPI_Alltoallv") : NULL;
        if (object) dlclose(object);
        Dl_info owner;
        if (!symbol || !dladdr(symbol, &owner)) continue;
        *path = owner.dli_fname;
        return dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    }
    return NULL;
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

static void load(void)
{
    const char *path = NULL;
    void *mpi = find_mpi(&path);
    if (!mpi) {
        /* There is no code to return, since those are the library's too. */
        fputs("sinew: MPI was called, but no shared MPI library is loaded\n", stderr);
        abort();
    }
    void *module = open_module(mpi, path);
#define RESOLVE(name, form, ...)                                                                   \
    target_##name##form =                                                                          \
        module ? dlsym(module, "sinew_bridge_" #name #form) : dlsym(mpi, "PMPI_" #name #form);
    ALL_CALLS(RESOLVE)
}
