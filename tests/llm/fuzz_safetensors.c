/* SPDX-License-Identifier: MIT */
/* Any safetensors file is either refused or holds all of its tensors. */
#include <sys/mman.h>

#include "fuzz.h"
#include "model/safetensors.h"
#include "util/file.h"

static const char *const samples[] = {
    "{'__metadata__': {'format': 'pt'},"
    " 'a': {'dtype': 'F32', 'shape': [1, 2], 'data_offsets': [0, 8]},"
    " 'b': {'dtype': 'BF16', 'shape': [], 'data_offsets': [8, 10]},"
    " 'c': {'dtype': 'I8', 'shape': [0, 3], 'data_offsets': [10, 10]}}",
};

static void check_file(Span contents)
{
    autoclose int fd = memfd_create("weights", MFD_CLOEXEC);
    Safetensors file;
    Error err;

    require(file_write_all(fd, contents));
    if (safetensors_read(&file, fd, "weights", &err)) {
        for (size_t i = 0; i < file.count; i++) {
            const StoredTensor *tensor = &file.tensors[i];

            require(tensor->offset <= contents.size &&
                    tensor->size <= contents.size - tensor->offset);
            require(safetensors_find(&file, tensor->name) == tensor);
        }
    }
    safetensors_free(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Span raw = { (const char *)data, size }, rest = raw;
    json_auto_t *json = fuzz_document(samples, G_N_ELEMENTS(samples), &rest);
    g_autofree char *header = json_dumps(json, 0);
    uint64_t header_size = strlen(header);
    g_autoptr(GString) built = g_string_new(NULL);

    string_append(built, (Span){ (char *)&header_size, sizeof(header_size) });
    g_string_append(built, header);
    string_append(built, rest);
    check_file(string_span(built));
    check_file(raw);
    return 0;
}
