/* SPDX-License-Identifier: MIT */
/* The environment variables that huggingface_hub reads, with its defaults. */
#include "hub/settings.h"

#include <ctype.h>
#include <math.h>
#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include "util/file.h"

enum {
    DEFAULT_TIMEOUT = 10,
    /* libcurl refuses what overflows an int of milliseconds. */
    LONGEST_TIMEOUT = 24 * 60 * 60,
    MAX_TOKEN_FILE_SIZE = 64 << 10,
};

/* The variable, unless it is unset or empty. */
static const char *env_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);

    return value && *value ? value : otherwise;
}

static bool env_flag(const char *name)
{
    const char *value = env_or(name, "");

    return streq(value, "1") || strcasecmp(value, "on") == 0 ||
           strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0;
}

static const char *user_home(void)
{
    const char *home = env_or("HOME", NULL);
    const struct passwd *user = home ? NULL : getpwuid(getuid());

    return home ? home : user ? user->pw_dir : ".";
}

/* The path in a variable, with ~ expanded, or else `folder`/`leaf`. */
static char *env_path(const char *name, const char *folder, const char *leaf)
{
    const char *value = env_or(name, NULL);

    if (!value) {
        return g_strdup_printf("%s/%s", folder, leaf);
    }
    if (value[0] == '~' && (value[1] == '/' || value[1] == '\0')) {
        return g_strdup_printf("%s%s", user_home(), value + 1);
    }
    return g_strdup(value);
}

static bool env_timeout(const char *name, long *seconds, Error *err)
{
    const char *text = env_or(name, NULL);
    char *end = NULL;
    double value = text ? strtod(text, &end) : DEFAULT_TIMEOUT;

    if (text && (*end || !(value > 0))) {
        return fail(err, "%s is \"%s\", but must be a number of seconds", name,
                    text);
    }
    *seconds = (long)ceil(MIN(value, LONGEST_TIMEOUT));
    return true;
}

void hub_settings_load(HubSettings *settings)
{
    g_autofree char *caches = env_path("XDG_CACHE_HOME", user_home(), ".cache");
    char *home = env_path("HF_HOME", caches, "huggingface");
    char *endpoint = g_strdup(env_or("HF_ENDPOINT", "https://huggingface.co"));
    const char *cache_variable =
        env_or("HF_HUB_CACHE", NULL) ? "HF_HUB_CACHE" : "HUGGINGFACE_HUB_CACHE";

    for (size_t end = strlen(endpoint); end && endpoint[end - 1] == '/';) {
        endpoint[--end] = '\0';
    }
    *settings = (HubSettings){
        .home = home,
        .cache = env_path(cache_variable, home, "hub"),
        .endpoint = endpoint,
        .offline =
            env_flag("HF_HUB_OFFLINE") || env_flag("TRANSFORMERS_OFFLINE"),
    };
}

static bool load_token(HubSettings *settings, Error *err)
{
    const char *given =
        env_or("HF_TOKEN", env_or("HUGGING_FACE_HUB_TOKEN", NULL));
    g_autofree char *path = env_path("HF_TOKEN_PATH", settings->home, "token");
    g_autoptr(GString) text = g_string_new(NULL);
    const char *token;

    if (given) {
        g_string_append(text, given);
    } else if (access(path, F_OK) == 0 &&
               !file_read(path, MAX_TOKEN_FILE_SIZE, text, err)) {
        return false;
    }
    text_remove_bom(text);
    while (text->len && isspace((unsigned char)text->str[text->len - 1])) {
        g_string_truncate(text, text->len - 1);
    }
    token = text->str;
    token += strspn(token, " \t\r\n");
    for (const char *c = token; *c; c++) {
        if (!isgraph((unsigned char)*c)) {
            return fail(err, "the token in %s must be one word of ASCII",
                        given ? "HF_TOKEN" : path);
        }
    }
    settings->token = *token ? g_strdup(token) : NULL;
    return true;
}

bool hub_settings_load_network(HubSettings *settings, Error *err)
{
    settings->ca_file =
        env_or("REQUESTS_CA_BUNDLE",
               env_or("CURL_CA_BUNDLE", env_or("SSL_CERT_FILE", NULL)));
    settings->ca_folder = env_or("SSL_CERT_DIR", NULL);
    return env_timeout("HF_HUB_ETAG_TIMEOUT", &settings->metadata_timeout,
                       err) &&
           env_timeout("HF_HUB_DOWNLOAD_TIMEOUT", &settings->download_timeout,
                       err) &&
           (env_flag("HF_HUB_DISABLE_IMPLICIT_TOKEN") ||
            load_token(settings, err));
}

void hub_settings_free(HubSettings *settings)
{
    free(settings->home);
    free(settings->cache);
    free(settings->endpoint);
    free(settings->token);
}
