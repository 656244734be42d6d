/* SPDX-License-Identifier: MIT */
/*
 * The header of a safetensors file: 8 bytes of length, then JSON that gives
 * each tensor's type, shape and place in the data that follow.
 */
#include "model/safetensors.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "util/file.h"

enum {
    MAX_HEADER_SIZE = 100000000
}; /* the format's own limit */

static const struct {
    const char *name;
    unsigned size;
    enum accel_dtype dtype;
} types[] = {
    { "F32", 4, ACCEL_F32 }, { "BF16", 2, ACCEL_BF16 },
    { "F16", 2, ACCEL_F16 }, { "F64", 8, 0 },
    { "F8_E4M3", 1, 0 },     { "F8_E5M2", 1, 0 },
    { "BOOL", 1, 0 },        { "I8", 1, 0 },
    { "I16", 2, 0 },         { "I32", 4, 0 },
    { "I64", 8, 0 },         { "U8", 1, 0 },
    { "U16", 2, 0 },         { "U32", 4, 0 },
    { "U64", 8, 0 },
};

/* Sets the size to that of one element. */
static bool parse_type(StoredTensor *tensor, const json_t *json, Error *err)
{
    const json_t *type = field_required(json, "dtype", JSON_STRING, err);

    if (!type) {
        return false;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if (streq(json_string_value(type), types[i].name)) {
            tensor->type_name = types[i].name;
            tensor->dtype = types[i].dtype;
            tensor->size = types[i].size;
            return true;
        }
    }
    return fail(err, "the type \"%s\" is unknown", json_string_value(type));
}

static bool parse_shape(StoredTensor *tensor, const json_t *json, Error *err)
{
    const json_t *shape = field_required(json, "shape", JSON_ARRAY, err);

    if (!shape) {
        return false;
    }
    if (json_array_size(shape) > STORED_MAX_RANK) {
        return fail(err, "it has more than %d dimensions", STORED_MAX_RANK);
    }
    tensor->rank = (unsigned)json_array_size(shape);
    for (unsigned i = 0; i < tensor->rank; i++) {
        const json_t *size = json_array_get(shape, i);

        tensor->shape[i] = json_integer_value(size);
        if (!json_is_within(size, 0, INT64_MAX) ||
            __builtin_mul_overflow(tensor->size, tensor->shape[i],
                                   &tensor->size)) {
            return fail_value(err, "shape", shape, "the sizes of a tensor");
        }
    }
    return true;
}

static bool parse_place(StoredTensor *tensor, const json_t *json,
                        uint64_t data_start, Error *err)
{
    const json_t *offsets = field(json, "data_offsets");
    const json_t *first = json_array_get(offsets, 0);
    const json_t *last = json_array_get(offsets, 1);
    int64_t start = json_integer_value(first), end = json_integer_value(last);

    if (json_array_size(offsets) != 2 || !json_is_within(first, 0, INT64_MAX) ||
        !json_is_within(last, start, INT64_MAX)) {
        return fail_value(err, "data_offsets", offsets, "a start and an end");
    }
    if ((uint64_t)(end - start) != tensor->size) {
        return fail(err,
                    "its type and shape need %" PRIu64
                    " bytes, but it has %" PRId64,
                    tensor->size, end - start);
    }
    tensor->offset = data_start + (uint64_t)start;
    return true;
}

static int compare_places(const void *a, const void *b)
{
    const StoredTensor *x = a, *y = b;

    if (x->offset != y->offset) {
        return x->offset < y->offset ? -1 : 1;
    }
    return (x->size > y->size) - (x->size < y->size);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const StoredTensor *)a)->name,
                  ((const StoredTensor *)b)->name);
}

static bool check_size(uint64_t size, uint64_t expected, Error *err)
{
    return size == expected ||
           fail(err,
                "the file is %s: it has %" PRIu64 " bytes, and its header "
                "describes %" PRIu64,
                size < expected ? "truncated" : "too long", size, expected);
}

static bool parse_tensors(Safetensors *file, uint64_t data_start,
                          uint64_t file_size, Error *err)
{
    uint64_t end = data_start;
    const char *name;
    json_t *json;

    json_object_del(file->header, "__metadata__");
    file->tensors =
        xcalloc(json_object_size(file->header), sizeof(StoredTensor));
    json_object_foreach(file->header, name, json)
    {
        StoredTensor *tensor = &file->tensors[file->count++];

        tensor->name = name;
        if (!parse_type(tensor, json, err) || !parse_shape(tensor, json, err) ||
            !parse_place(tensor, json, data_start, err)) {
            return fail_in(err, "tensor \"%s\"", name);
        }
    }
    qsort(file->tensors, file->count, sizeof(StoredTensor), compare_places);
    for (size_t i = 0; i < file->count; i++) {
        const StoredTensor *tensor = &file->tensors[i];

        if (tensor->offset != end) {
            return fail(err, "tensor \"%s\" %s", tensor->name,
                        tensor->offset < end ? "overlaps another"
                                             : "follows a gap in the data");
        }
        end += tensor->size;
    }
    qsort(file->tensors, file->count, sizeof(StoredTensor), compare_names);
    return check_size(file_size, end, err);
}

static bool check_header_size(uint64_t prefix, uint64_t file_size, Error *err)
{
    uint64_t size = le64toh(prefix);

    if (file_size < sizeof(prefix)) {
        return fail(err, "the file is truncated: it has %" PRIu64 " bytes",
                    file_size);
    }
    if (memcmp(&prefix, "version ", sizeof(prefix)) == 0) {
        return fail(err, LFS_POINTER_MESSAGE);
    }
    if (size > MAX_HEADER_SIZE) {
        return fail(err,
                    "this is not a safetensors file: its header would have "
                    "%" PRIu64 " bytes",
                    size);
    }
    if (size > file_size - sizeof(prefix)) {
        return fail(err,
                    "the file is truncated: it has %" PRIu64 " bytes, and "
                    "its header alone needs %" PRIu64,
                    file_size, size + sizeof(prefix));
    }
    return true;
}

bool safetensors_read(Safetensors *file, int fd, const char *path, Error *err)
{
    g_autofree char *text = NULL;
    uint64_t prefix = 0, file_size;
    struct stat status;
    size_t size;

    *file = (Safetensors){ 0 };
    if (fstat(fd, &status) < 0) {
        return fail(err, "cannot read %s: %s", path, strerror(errno));
    }
    file_size = (uint64_t)status.st_size;
    if (!file_read_at(fd, path, 0, &prefix, MIN(sizeof(prefix), file_size),
                      err)) {
        return false;
    }
    if (!check_header_size(prefix, file_size, err)) {
        return fail_in(err, "%s", path);
    }
    size = le64toh(prefix);
    text = xcalloc(size, 1);
    if (!file_read_at(fd, path, sizeof(prefix), text, size, err)) {
        return false;
    }
    file->header = json_parse_object((Span){ text, size }, err);
    if (!file->header) {
        return fail_in(err, "%s: the header is corrupt", path);
    }
    return parse_tensors(file, sizeof(prefix) + size, file_size, err) ||
           fail_in(err, "%s", path);
}

void safetensors_free(Safetensors *file)
{
    json_decref(file->header);
    free(file->tensors);
}

const StoredTensor *safetensors_find(const Safetensors *file, const char *name)
{
    StoredTensor key = { .name = name };

    return bsearch(&key, file->tensors, file->count, sizeof(key),
                   compare_names);
}
