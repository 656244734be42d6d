/* SPDX-License-Identifier: MIT */
/* The weights in a model's folder: one safetensors file, or shards. */
#include "model/checkpoint.h"

#include <errno.h>
#include <fcntl.h>

#include "model/files.h"
#include "util/file.h"

struct Checkpoint {
    Shard *shards;
    size_t count;
};

static json_t *list_shards(const json_t *index, Error *err)
{
    json_t *map = field_required(index, "weight_map", JSON_OBJECT, err);
    json_auto_t *shards = json_object();
    const char *tensor;
    json_t *file;

    json_object_foreach(map, tensor, file)
    {
        const char *name = json_string_value(file);

        if (!name || !is_inner_path(name)) {
            error_set_value(err, tensor, file, "a file in the model's folder");
            return NULL;
        }
        json_object_set_new(shards, name, json_null());
    }
    if (map && !json_object_size(shards)) {
        error_set(err, "\"weight_map\" is empty");
    }
    return json_object_size(shards) ? json_incref(shards) : NULL;
}

json_t *checkpoint_list_shards(const char *folder, Error *err)
{
    g_autofree char *path = g_strdup_printf("%s/%s", folder, INDEX_FILE);
    json_auto_t *index = json_read_object(path, 0, err);
    json_t *shards = index ? list_shards(index, err) : NULL;

    if (index && !shards) {
        error_prepend(err, "%s", path);
    }
    return shards;
}

static json_t *list_files(const char *folder, Error *err)
{
    if (file_exists(folder, WEIGHTS_FILE)) {
        return json_pack("{sn}", WEIGHTS_FILE);
    }
    if (file_exists(folder, INDEX_FILE)) {
        return checkpoint_list_shards(folder, err);
    }
    error_set(err, "%s: " NO_WEIGHTS_MESSAGE, folder);
    return NULL;
}

/* Adds a shard, whose tensors must be in none of the others. */
static bool add_shard(Checkpoint *checkpoint, const char *folder,
                      const char *file, Error *err)
{
    Checkpoint others = *checkpoint;
    Shard *shard = &checkpoint->shards[checkpoint->count++];

    shard->path = g_strdup_printf("%s/%s", folder, file);
    shard->fd = open(shard->path, O_RDONLY | O_CLOEXEC);
    if (shard->fd < 0) {
        return fail(err, "cannot open %s: %s", shard->path, strerror(errno));
    }
    if (!safetensors_read(&shard->contents, shard->fd, shard->path, err)) {
        return false;
    }
    for (size_t i = 0; i < shard->contents.count; i++) {
        const char *name = shard->contents.tensors[i].name;
        const Shard *other;

        if (checkpoint_find(&others, name, &other)) {
            return fail(err, "tensor \"%s\" is in both %s and %s", name,
                        other->path, shard->path);
        }
    }
    return true;
}

Checkpoint *checkpoint_open(const char *folder, Error *err)
{
    json_auto_t *files = list_files(folder, err);
    Checkpoint *checkpoint;
    const char *file;
    json_t *unused;

    if (!files) {
        return NULL;
    }
    checkpoint = xcalloc(1, sizeof(*checkpoint));
    checkpoint->shards = xcalloc(json_object_size(files), sizeof(Shard));
    json_object_foreach(files, file, unused)
    {
        if (!add_shard(checkpoint, folder, file, err)) {
            checkpoint_close(checkpoint);
            return NULL;
        }
    }
    return checkpoint;
}

void checkpoint_close(Checkpoint *checkpoint)
{
    if (!checkpoint) {
        return;
    }
    for (size_t i = 0; i < checkpoint->count; i++) {
        Shard *shard = &checkpoint->shards[i];

        safetensors_free(&shard->contents);
        close_fd_at(&shard->fd);
        free(shard->path);
    }
    free(checkpoint->shards);
    free(checkpoint);
}

const StoredTensor *checkpoint_find(const Checkpoint *checkpoint,
                                    const char *name, const Shard **shard)
{
    for (size_t i = 0; i < checkpoint->count; i++) {
        const StoredTensor *tensor =
            safetensors_find(&checkpoint->shards[i].contents, name);

        if (tensor) {
            *shard = &checkpoint->shards[i];
            return tensor;
        }
    }
    return NULL;
}
