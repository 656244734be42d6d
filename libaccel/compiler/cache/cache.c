/* SPDX-License-Identifier: MIT */
/*
 * The disk cache: one recipe file for each key, whose modification time records
 * its last use.
 *
 * Readers take no lock, since an entry appears by a rename and is checked as it
 * is read. Writers lock the ledger, which holds an upper bound of the space in
 * use, so that the folder is listed only when it may be full.
 */
#include "compiler/cache/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "compiler/text/text.h"
#include "runtime/recipe_file.h"
#include "util/file.h"
#include "util/os.h"

#define DEFAULT_LIMIT (UINT64_C(1) << 30)
#define BLOCK 4096
#define KEY_DIGITS 32
#define SUFFIX ".recipe"
/* An entry holds the graph's constants, which may be private. */
#define ENTRY_MODE 0600
#define LOCK_PATIENCE_NS NS_PER_S
/* A guest's locks do not reach the host, so the ledger can miss a store. */
#define STORES_PER_AUDIT 256

struct ledger {
    uint64_t bytes, stores;
};

static enum accel_status read_limit(uint64_t *limit)
{
    static const char units[] = "KMG";
    const char *text = os_variable("ACCEL_CACHE_SIZE");
    char *end;

    *limit = DEFAULT_LIMIT;
    if (!text) {
        return ACCEL_OK;
    }
    *limit = strtoull(text, &end, 10);

    const char *unit = *end ? strchr(units, *end & ~0x20) : NULL;
    unsigned shift = unit && *unit ? 10 * (unit - units + 1) : 0;

    if (*text < '0' || *text > '9' || end[shift != 0] ||
        *limit > (uint64_t)DIM_LIMIT >> shift) {
        return error_set(ACCEL_ERROR_INVALID,
                         "ACCEL_CACHE_SIZE is \"%.64s\", not a size such as "
                         "512M, or 0 for no cache",
                         text);
    }
    *limit <<= shift;
    return ACCEL_OK;
}

static bool find_folder(char *folder)
{
    static const char *const places[][2] = {
        { "ACCEL_CACHE_DIR", "" },
        { "QNPU_CACHE", "/recipes" },
        { "XDG_CACHE_HOME", "/qnpu/recipes" },
        { "HOME", "/.cache/qnpu/recipes" },
    };

    for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++) {
        const char *root = os_variable(places[i][0]);

        if (root) {
            return path_format(folder, "%s%s", root, places[i][1]) == ACCEL_OK;
        }
    }
    return false;
}

static bool holds_this_code(const struct dl_phdr_info *object)
{
    for (unsigned i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD &&
            (uintptr_t)holds_this_code - object->dlpi_addr - segment->p_vaddr <
                segment->p_memsz) {
            return true;
        }
    }
    return false;
}

static void search_notes(const char *at, const ElfW(Phdr) * segment,
                         struct file_part *id)
{
    const char *end = at + segment->p_memsz;
    size_t mask = segment->p_align == 8 ? 7 : 3;

    while (end - at >= (ptrdiff_t)sizeof(ElfW(Nhdr))) {
        const ElfW(Nhdr) *note = (const void *)at;
        size_t head = (sizeof(*note) + note->n_namesz + mask) & ~mask;

        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
            memcmp(note + 1, "GNU", 4) == 0) {
            *id = (struct file_part){ at + head, note->n_descsz };
        }
        at += head + ((note->n_descsz + mask) & ~mask);
    }
}

/* The linker's hash of this library, which holds the compiler and kernels. */
static int find_build_id(struct dl_phdr_info *object, size_t size, void *id)
{
    if (!holds_this_code(object)) {
        return 0;
    }
    for (unsigned i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_NOTE) {
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            search_notes((const char *)(object->dlpi_addr + segment->p_vaddr),
                         segment, id);
        }
    }
    return 1;
}

static void add_to_key(struct cache_entry *entry, const void *data, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(data, size);
    const uint64_t both[] = { entry->key[0], entry->key[1], hash.low64,
                              hash.high64 };

    hash = XXH3_128bits(both, sizeof(both));
    entry->key[0] = hash.low64;
    entry->key[1] = hash.high64;
}

static void add_data_to_key(struct cache_entry *entry,
                            const struct accel_graph *graph)
{
    for_each_node(node, graph) {
        if (node->data_size > 0) {
            add_to_key(entry, node->data, node->data_size);
        }
    }
}

static enum accel_status add_graph_to_key(struct cache_entry *entry,
                                          const struct accel_graph *graph)
{
    char *text;

    TRY(graph_print(graph, PRINT_WITHOUT_DATA, &text));
    add_to_key(entry, text, strlen(text));
    free(text);
    add_data_to_key(entry, graph);
    if (graph->init) {
        add_data_to_key(entry, graph->init);
    }
    return ACCEL_OK;
}

enum accel_status cache_locate(struct cache_entry *entry,
                               const struct accel_graph *graph,
                               const struct accel_target *chip,
                               const void *options, size_t options_size)
{
    struct accel_target any_chip = *chip;
    struct file_part build = { 0 };
    uint64_t limit;

    entry->limit = entry->key[0] = entry->key[1] = 0;
    TRY(read_limit(&limit));
    dl_iterate_phdr(find_build_id, &build);
    if (limit == 0 || build.size == 0 || !find_folder(entry->folder)) {
        return ACCEL_OK;
    }
    add_to_key(entry, build.data, build.size);
    add_to_key(entry, options, options_size);
    /* Leave out the chip id: a graph that depends on it says so itself. */
    any_chip.figures[QNPU_FIGURE_CHIP_ID] = 0;
    add_to_key(entry, any_chip.figures, sizeof(any_chip.figures));
    TRY(add_graph_to_key(entry, graph));
    if (path_format(entry->path, "%s/%016" PRIx64 "%016" PRIx64 SUFFIX,
                    entry->folder, entry->key[0], entry->key[1]) == ACCEL_OK) {
        entry->limit = limit;
    }
    return ACCEL_OK;
}

/* The file system's own clock is too coarse to order uses. */
static void mark_used(const char *path)
{
    struct timespec times[2];

    clock_gettime(CLOCK_REALTIME, &times[0]);
    times[1] = times[0];
    utimensat(AT_FDCWD, path, times, 0);
}

bool cache_load(const struct cache_entry *entry, struct recipe_image *image)
{
    if (!entry->limit || recipe_file_read(entry->path, image) != ACCEL_OK) {
        return false;
    }
    if (image->cache_key.count != 2 ||
        memcmp(image->cache_key.items, entry->key, sizeof(entry->key)) != 0) {
        recipe_image_free(image);
        return false;
    }
    image->cache_key.count = 0;
    mark_used(entry->path);
    return true;
}

struct resident {
    struct timespec used;
    uint64_t bytes;
    char name[NAME_MAX + 1];
};

static uint64_t in_blocks(uint64_t bytes)
{
    return (bytes + BLOCK - 1) / BLOCK * BLOCK;
}

static int oldest_first(const void *left, const void *right)
{
    const struct resident *a = left, *b = right;

    if (a->used.tv_sec != b->used.tv_sec) {
        return a->used.tv_sec < b->used.tv_sec ? -1 : 1;
    }
    return (int)(a->used.tv_nsec - b->used.tv_nsec);
}

/* Whether the file is an entry, or a killed writer's temporary file. */
static bool is_ours(const char *name)
{
    return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
           strncmp(name + KEY_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

/* Counts the space in use, and frees a quarter if @more bytes do not fit. */
static bool audit(const struct cache_entry *entry, uint64_t more,
                  struct ledger *ledger)
{
    ARRAY(struct resident) all = { 0 };
    DIR *folder = opendir(entry->folder);
    bool listed = folder != NULL;

    *ledger = (struct ledger){ 0 };
    for (struct dirent *file; listed && (file = readdir(folder));) {
        struct stat info;

        if (is_ours(file->d_name) &&
            fstatat(dirfd(folder), file->d_name, &info, 0) == 0) {
            struct resident resident = { info.st_mtim, in_blocks(info.st_size),
                                         "" };

            snprintf(resident.name, sizeof(resident.name), "%s", file->d_name);
            ledger->bytes += resident.bytes;
            listed = array_push(&all, &resident) == ACCEL_OK;
        }
    }
    if (listed && all.count > 0 && ledger->bytes + more > entry->limit) {
        qsort(all.items, all.count, sizeof(*all.items), oldest_first);
        for (size_t i = 0;
             i < all.count && ledger->bytes + more > entry->limit / 4 * 3;
             i++) {
            if (unlinkat(dirfd(folder), all.items[i].name, 0) == 0 ||
                errno == ENOENT) {
                ledger->bytes -= all.items[i].bytes;
            }
        }
    }
    free(all.items);
    if (folder) {
        closedir(folder);
    }
    return listed && ledger->bytes + more <= entry->limit;
}

/* Times out, so that a stopped writer cannot block the others. */
static bool lock(int fd)
{
    const struct timespec pause = { 0, NS_PER_MS };
    int64_t deadline = os_deadline(LOCK_PATIENCE_NS);

    while (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        if (os_now() > deadline) {
            return false;
        }
        nanosleep(&pause, NULL);
    }
    return true;
}

/*
 * Updates the ledger before the entry is written, so that a partly written
 * entry is counted too.
 */
static bool charge(const struct cache_entry *entry, int fd, uint64_t bytes)
{
    struct ledger ledger;

    if ((pread(fd, &ledger, sizeof(ledger), 0) != sizeof(ledger) ||
         ledger.bytes > entry->limit - bytes ||
         ledger.stores >= STORES_PER_AUDIT) &&
        !audit(entry, bytes, &ledger)) {
        return false;
    }
    ledger.bytes += bytes;
    ledger.stores++;
    return pwrite(fd, &ledger, sizeof(ledger), 0) == sizeof(ledger);
}

void cache_store(const struct cache_entry *entry, struct recipe_image *image)
{
    char path[PATH_MAX];

    if (!entry->limit ||
        array_append(&image->cache_key, entry->key, 2) != ACCEL_OK) {
        return;
    }

    uint64_t bytes = in_blocks(recipe_file_size(image));
    int fd = -1;

    /* No entry exceeds a third of the limit, so the latest two always stay. */
    if (bytes <= entry->limit / 3 && folder_create(entry->folder) == ACCEL_OK &&
        path_format(path, "%s/ledger", entry->folder) == ACCEL_OK) {
        fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    }
    if (fd >= 0) {
        if (lock(fd) && charge(entry, fd, bytes) &&
            recipe_file_write(image, entry->path, ENTRY_MODE) == ACCEL_OK) {
            mark_used(entry->path);
        }
        /* A child that was forked meanwhile would keep the lock open. */
        flock(fd, LOCK_UN);
        close(fd);
    }
    image->cache_key.count = 0;
}
