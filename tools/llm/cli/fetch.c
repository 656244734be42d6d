/* SPDX-License-Identifier: MIT */
/* accel-llm fetch: bring a model into the cache, and print its folder. */
#include "cli/commands.h"
#include "hub/hub.h"
#include "util/json.h"

bool command_fetch(const Options *options, Error *err)
{
    HubPolicy policy = options->if_missing ? HUB_IF_MISSING : HUB_REFRESH;
    g_autofree char *folder =
        hub_locate(options->model, options->revision, policy, err);
    json_auto_t *result = NULL;

    if (!folder) {
        return false;
    }
    if (!options->json) {
        puts(folder);
        return true;
    }
    result = json_pack("{ss ss}", "model", options->model, "path", folder);
    if (!result) {
        return fail(err, "JSON cannot hold the path %s, which is not UTF-8",
                    folder);
    }
    json_print(result);
    return true;
}
