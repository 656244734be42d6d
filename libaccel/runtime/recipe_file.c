/* SPDX-License-Identifier: MIT */
/* Saves and loads recipes: a header, one section for each table, a checksum. */
#include "runtime/recipe_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "util/error.h"
#include "util/file.h"

#define VERSION 1
#define MAX_FILE_SIZE ((size_t)1 << (sizeof(size_t) > 4 ? 36 : 30))
#define CHECKSUM_SIZE sizeof(uint64_t)

/* In the files of release 0.1, a tensor's record ends after five sizes. */
#define RANK_5_TENSOR_SIZE offsetof(struct recipe_tensor, shape[5])

static const char magic[8] = ACCEL_RECIPE_MAGIC;

struct header {
    char magic[sizeof(magic)];
    uint32_t version;
    uint32_t section_count;
    uint64_t size;
};

/* A reader that does not know the section may skip it. */
#define SECTION_OPTIONAL 1
/* Added to the id of a table that belongs to the init job. */
#define SECTION_INIT 1024

struct section {
    uint16_t id;
    uint16_t flags;
    uint32_t item_size;
    uint64_t count;
};

/* What every ARRAY() looks like. */
struct any_array {
    void *items;
    size_t count, capacity;
};

#define TABLE(id, field)                                        \
    {                                                           \
        id, offsetof(struct recipe_image, field),               \
            sizeof(*((struct recipe_image *)NULL)->field.items) \
    }

static const struct table {
    uint16_t id;
    size_t offset, item_size;
} tables[] = {
    TABLE(1, strings),
    TABLE(2, exprs),
    TABLE(3, symbols),
    TABLE(4, tensors),
    TABLE(5, guards),
    TABLE(6, slots),
    TABLE(7, constants),
    TABLE(8, figures),
    TABLE(9, cache_key),
    TABLE(256 + QNPU_ENGINE_MME, packets[QNPU_ENGINE_MME]),
    TABLE(256 + QNPU_ENGINE_TPC, packets[QNPU_ENGINE_TPC]),
    TABLE(256 + QNPU_ENGINE_DMA0, packets[QNPU_ENGINE_DMA0]),
    TABLE(256 + QNPU_ENGINE_DMA1, packets[QNPU_ENGINE_DMA1]),
    TABLE(256 + QNPU_ENGINE_NIC, packets[QNPU_ENGINE_NIC]),
};

#define TABLE_COUNT (sizeof(tables) / sizeof(*tables))

_Static_assert(TABLE_COUNT * sizeof(struct any_array) ==
                   offsetof(struct recipe_image, init),
               "each array of the image needs a row in tables[]");

static struct any_array array_of(const struct recipe_image *image,
                                 const struct table *table)
{
    struct any_array array;

    memcpy(&array, (const char *)image + table->offset, sizeof(array));
    return array;
}

static uint64_t padded(uint64_t bytes)
{
    return (bytes + 7) & ~UINT64_C(7);
}

static uint64_t sections_size(const struct recipe_image *image)
{
    uint64_t size = 0;

    for (const struct table *t = tables; t < tables + TABLE_COUNT; t++) {
        uint64_t bytes = array_of(image, t).count * t->item_size;

        size += bytes ? sizeof(struct section) + padded(bytes) : 0;
    }
    return size;
}

uint64_t recipe_file_size(const struct recipe_image *image)
{
    return sizeof(struct header) + sections_size(image) +
           (image->init ? sections_size(image->init) : 0) + CHECKSUM_SIZE;
}

#define MAX_SECTIONS (2 * TABLE_COUNT)

/* A file to be written. A section is three parts: head, items and padding. */
struct encoder {
    struct header header;
    struct section sections[MAX_SECTIONS];
    struct file_part parts[3 * MAX_SECTIONS + 2];
    size_t part_count;
    uint64_t checksum;
};

static void add_part(struct encoder *encoder, const void *data, size_t size)
{
    encoder->parts[encoder->part_count++] = (struct file_part){ data, size };
}

static void add_sections(struct encoder *encoder,
                         const struct recipe_image *image, uint16_t base_id)
{
    static const char zeros[8];

    for (const struct table *t = tables; t < tables + TABLE_COUNT; t++) {
        struct any_array array = array_of(image, t);
        size_t bytes = array.count * t->item_size;

        if (bytes > 0) {
            struct section *section =
                &encoder->sections[encoder->header.section_count++];

            *section = (struct section){ base_id + t->id, 0, t->item_size,
                                         array.count };
            add_part(encoder, section, sizeof(*section));
            add_part(encoder, array.items, bytes);
            add_part(encoder, zeros, padded(bytes) - bytes);
        }
    }
}

static enum accel_status encode(const struct recipe_image *image,
                                struct encoder *encoder)
{
    XXH64_state_t *state = XXH64_createState();

    if (!state) {
        return error_no_memory();
    }
    *encoder = (struct encoder){
        .header = { .version = VERSION, .size = recipe_file_size(image) },
    };
    memcpy(encoder->header.magic, magic, sizeof(magic));
    add_part(encoder, &encoder->header, sizeof(encoder->header));
    add_sections(encoder, image, 0);
    if (image->init) {
        add_sections(encoder, image->init, SECTION_INIT);
    }
    XXH64_reset(state, 0);
    for (size_t i = 0; i < encoder->part_count; i++) {
        XXH64_update(state, encoder->parts[i].data, encoder->parts[i].size);
    }
    encoder->checksum = XXH64_digest(state);
    XXH64_freeState(state);
    add_part(encoder, &encoder->checksum, sizeof(encoder->checksum));
    return ACCEL_OK;
}

enum accel_status recipe_file_write(const struct recipe_image *image,
                                    const char *path, mode_t mode)
{
    struct encoder encoder;

    TRY(encode(image, &encoder));
    return file_replace(path, mode, encoder.parts, encoder.part_count);
}

static enum accel_status read_header(const char *data, size_t size,
                                     struct header *header)
{
    if (size < sizeof(*header) || memcmp(data, magic, sizeof(magic)) != 0) {
        return error_set(ACCEL_ERROR_INVALID, "it is not a recipe file");
    }
    memcpy(header, data, sizeof(*header));
    if (header->version != VERSION) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "its format has version %" PRIu32 ", but this library "
                         "reads version %d; compile the graph again",
                         header->version, VERSION);
    }
    if (header->size > MAX_FILE_SIZE) {
        return error_set(ACCEL_ERROR_UNSUPPORTED,
                         "it claims %" PRIu64 " bytes, more than %zu",
                         header->size, MAX_FILE_SIZE);
    }
    return ACCEL_OK;
}

static enum accel_status keep_section(struct recipe_image *image,
                                      const struct section *section,
                                      const char *items)
{
    const struct table *table = tables;

    while (table < tables + TABLE_COUNT &&
           table->id != (section->id & ~SECTION_INIT)) {
        table++;
    }
    if (table == tables + TABLE_COUNT) {
        return section->flags & SECTION_OPTIONAL
                   ? ACCEL_OK
                   : error_set(ACCEL_ERROR_UNSUPPORTED,
                               "it needs section %u, which this library does "
                               "not know; compile the graph again",
                               section->id);
    }
    if (section->id & SECTION_INIT) {
        TRY(recipe_image_add_init(image));
        image = image->init;
    }

    struct any_array array = array_of(image, table);
    bool short_tensors =
        table->offset == offsetof(struct recipe_image, tensors) &&
        section->item_size == RANK_5_TENSOR_SIZE;

    if (array.count > 0 ||
        (section->item_size != table->item_size && !short_tensors)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "section %u comes twice, or its items are not of %zu "
                         "bytes",
                         section->id, table->item_size);
    }
    TRY(array_append_items(&array.items, &array.count, &array.capacity,
                           table->item_size, short_tensors ? NULL : items,
                           section->count));
    for (size_t i = 0; short_tensors && i < section->count; i++) {
        memcpy((char *)array.items + i * table->item_size,
               items + i * section->item_size, section->item_size);
    }
    memcpy((char *)image + table->offset, &array, sizeof(array));
    return ACCEL_OK;
}

static enum accel_status decode(const char *data, size_t size,
                                struct recipe_image *image)
{
    struct header header = { 0 };
    uint64_t checksum;
    size_t at = sizeof(header);

    TRY(read_header(data, size, &header));
    if (header.size != size || size < at + CHECKSUM_SIZE || size % 8) {
        return error_set(ACCEL_ERROR_INVALID,
                         "it is damaged: it has %zu bytes, and its header says "
                         "%" PRIu64,
                         size, header.size);
    }
    size -= CHECKSUM_SIZE;
    memcpy(&checksum, data + size, sizeof(checksum));
    if (checksum != XXH64(data, size, 0)) {
        return error_set(ACCEL_ERROR_INVALID,
                         "it is damaged: its checksum is wrong");
    }
    for (uint32_t i = 0; i < header.section_count; i++) {
        struct section section = { 0 };

        if (size - at >= sizeof(section)) {
            memcpy(&section, data + at, sizeof(section));
            at += sizeof(section);
        }
        if (!section.item_size ||
            section.count > (size - at) / section.item_size) {
            return error_set(ACCEL_ERROR_INVALID,
                             "section number %" PRIu32 " runs past its end", i);
        }
        TRY(keep_section(image, &section, data + at));
        at += padded(section.count * section.item_size);
    }
    if (at != size) {
        return error_set(ACCEL_ERROR_INVALID,
                         "%zu bytes follow its last section", size - at);
    }
    return recipe_image_check(image);
}

static enum accel_status about(const char *source, enum accel_status status,
                               struct recipe_image *image)
{
    if (status == ACCEL_OK) {
        return ACCEL_OK;
    }
    recipe_image_free(image);
    return error_set(status, "%.200s: %s", source, accel_last_error());
}

/* The header first, so that a huge file of another kind is not read. */
static enum accel_status read_image(struct file_reader *file,
                                    struct recipe_image *image)
{
    struct header header = { 0 };

    TRY(file_read(file, sizeof(header)));
    TRY(about(file->path, read_header(file->data, file->size, &header), image));
    TRY(file_read(file, header.size));
    return about(file->path, decode(file->data, file->size, image), image);
}

enum accel_status recipe_file_read(const char *path, struct recipe_image *image)
{
    struct file_reader file;
    enum accel_status status;

    TRY(file_open(&file, path));
    status = read_image(&file, image);
    file_close(&file);
    return status;
}

enum accel_status accel_recipe_save(const struct accel_recipe *recipe,
                                    const char *path)
{
    REQUIRE(recipe);
    REQUIRE(path);
    return recipe_file_write(recipe_image_of(recipe), path, 0666);
}

enum accel_status accel_recipe_save_memory(const struct accel_recipe *recipe,
                                           void **data, size_t *size)
{
    struct encoder encoder;
    char *at;

    REQUIRE(data);
    *data = NULL;
    REQUIRE(recipe);
    REQUIRE(size);
    TRY(encode(recipe_image_of(recipe), &encoder));
    *size = encoder.header.size;
    *data = at = malloc(*size);
    for (size_t i = 0; at && i < encoder.part_count; i++) {
        at = mempcpy(at, encoder.parts[i].data, encoder.parts[i].size);
    }
    return *data ? ACCEL_OK : error_no_memory();
}

enum accel_status accel_recipe_load(struct accel_device *device,
                                    const char *path,
                                    struct accel_recipe **recipe)
{
    struct recipe_image image = { 0 };

    REQUIRE(recipe);
    *recipe = NULL;
    REQUIRE(path);
    TRY(recipe_file_read(path, &image));
    return about(path, recipe_create(device, &image, recipe), &image);
}

enum accel_status accel_recipe_load_memory(struct accel_device *device,
                                           const void *data, size_t size,
                                           struct accel_recipe **recipe)
{
    struct recipe_image image = { 0 };

    REQUIRE(recipe);
    *recipe = NULL;
    REQUIRE(data);
    TRY(about("recipe", decode(data, size, &image), &image));
    return about("recipe", recipe_create(device, &image, recipe), &image);
}
