/* SPDX-License-Identifier: MIT */
/* The settings of a rotary embedding, and the frequencies that they give. */
#include "model/rope.h"

#include <math.h>

#include "model/known_keys.h"

static bool parse_factor(const json_t *json, const char *key, double *value,
                         Error *err)
{
    if (!field(json, key)) {
        return fail_value(err, key, NULL, "a positive number");
    }
    return field_positive(json, key, value, err);
}

static bool parse_llama3(const json_t *json, int64_t context, Rope *rope,
                         Error *err)
{
    rope->original_context = context;
    if (!parse_factor(json, "factor", &rope->factor, err) ||
        !parse_factor(json, "low_freq_factor", &rope->low_frequency_factor,
                      err) ||
        !parse_factor(json, "high_freq_factor", &rope->high_frequency_factor,
                      err) ||
        !field_int(json, "original_max_position_embeddings", 1, MAX_CONTEXT,
                   &rope->original_context, err)) {
        return false;
    }
    return rope->high_frequency_factor >= rope->low_frequency_factor ||
           fail(err, "high_freq_factor (%g) is below low_freq_factor (%g)",
                rope->high_frequency_factor, rope->low_frequency_factor);
}

static bool parse_scaling(const json_t *json, int64_t context, Rope *rope,
                          Error *err)
{
    const char *type = "default";

    if (!field_string(json, "type", &type, err) ||
        !field_string(json, "rope_type", &type, err)) {
        return false;
    }
    if (streq(type, "linear")) {
        return parse_factor(json, "factor", &rope->factor, err);
    }
    if (streq(type, "llama3")) {
        return parse_llama3(json, context, rope, err);
    }
    /* "dynamic" matters only beyond the context length, which we refuse. */
    return streq(type, "default") || streq(type, "dynamic") ||
           fail(err,
                "the type \"%s\" is not supported, only default, dynamic, "
                "linear and llama3",
                type);
}

/*
 * Older files have these keys at the top of config.json, and newer ones in
 * rope_parameters.
 */
static bool parse_base(const json_t *json, Rope *rope, Error *err)
{
    double part = 1;

    return field_positive(json, "rope_theta", &rope->theta, err) &&
           field_positive(json, "partial_rotary_factor", &part, err) &&
           (part == 1 ||
            fail(err, "a partial_rotary_factor of %g is not supported", part));
}

bool rope_parse(const json_t *json, int64_t context, Rope *rope, Error *err)
{
    /*
     * transformers 5 writes rope_parameters, but reads rope_scaling if a file
     * has both.
     */
    const json_t *scaling = field(json, "rope_scaling");
    bool unset =
        !scaling || (json_is_object(scaling) && !json_object_size(scaling));
    const char *key = unset ? "rope_parameters" : "rope_scaling";
    const json_t *parameters = field(json, key);

    if (parameters && !json_is_object(parameters)) {
        return fail_value(err, key, parameters, "an object");
    }
    /* Refuse null: the default could give fluent but wrong text. */
    if (json_is_null(json_object_get(json, "rope_theta")) &&
        !field(parameters, "rope_theta")) {
        return fail_value(err, "rope_theta", json_null(), "a positive number");
    }
    if (!parse_base(json, rope, err)) {
        return false;
    }
    return (parse_base(parameters, rope, err) &&
            parse_scaling(parameters, context, rope, err) &&
            keys_check(parameters, rope_keys, err)) ||
           fail_in(err, "%s", key);
}

double rope_frequency(const Rope *rope, int64_t pair)
{
    double plain = pow(rope->theta, -2.0 * (double)pair / (double)rope->size);
    double turns = (double)rope->original_context * plain / (2 * M_PI);
    double low = rope->low_frequency_factor, high = rope->high_frequency_factor;
    double kept;

    /* Llama 3 scales down the frequencies whose wavelengths are long. */
    if (!rope->original_context || turns <= low) {
        return plain / rope->factor;
    }
    kept = turns >= high ? 1 : (turns - low) / (high - low);
    return kept * plain + (1 - kept) * plain / rope->factor;
}
