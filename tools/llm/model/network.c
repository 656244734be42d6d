/* SPDX-License-Identifier: MIT */
/*
 * A model as a graph.
 *
 * The residual stream, norms and biases are f32 whatever the matrices' type.
 * The graph API carries an error forward, so only statuses are checked.
 */
#include "model/network.h"

#include <inttypes.h>
#include <math.h>

#include "model/rope.h"
#include "model/status.h"

typedef struct accel_value Value;

typedef struct Builder {
    Network *network;
    size_t tensor_capacity;
    const ModelConfig *config;
    const Layout *layout;
    struct accel_graph *graph;
    enum accel_dtype dtype;
    Quantization quantization;
    accel_dim tokens, pages;
    Value *step[STEP_ROLES];
    Value *frequencies; /* for a rotary embedding */
    char *scope;        /* the prefix of tensor names */
    bool ok;            /* otherwise `err` has the first failure */
    Error *err;
} Builder;

static void check(Builder *b, enum accel_status status)
{
    b->ok = b->ok && succeeded(status, b->err);
}

/* Takes ownership of `scope`. */
static void enter(Builder *b, char *scope)
{
    free(b->scope);
    b->scope = scope;
}

/* The ops from here on have this name in errors and in profiles. */
static void name_ops(Builder *b, const char *module)
{
    g_autofree char *name = g_strdup_printf("%s%s", b->scope, module);

    check(b, accel_graph_set_scope(b->graph, name));
}

static void declare(Builder *b, NetworkTensor tensor)
{
    Network *network = b->network;

    network->tensors = array_reserve(network->tensors, &b->tensor_capacity,
                                     network->tensor_count + 1, sizeof(tensor));
    network->tensors[network->tensor_count++] = tensor;
}

static Value *input(Builder *b, NetworkTensor tensor)
{
    declare(b, tensor);
    return accel_graph_input(b->graph, tensor.name, tensor.dtype, tensor.rank,
                             tensor.shape);
}

static NetworkTensor row_tensor(char *name, TensorRole role,
                                enum accel_dtype dtype, int64_t size)
{
    return (NetworkTensor){
        .name = name,
        .role = role,
        .dtype = dtype,
        .rank = 1,
        .shape = { size },
    };
}

static NetworkTensor matrix_tensor(const Builder *b, const char *module,
                                   int64_t rows, int64_t columns)
{
    return (NetworkTensor){
        .name = g_strdup_printf("%s%s.weight", b->scope, module),
        .role = ROLE_WEIGHT,
        .dtype = b->dtype,
        .rank = 2,
        .shape = { rows, columns },
    };
}

static Value *vector(Builder *b, const char *module, const char *part,
                     int64_t size)
{
    char *name = g_strdup_printf("%s%s.%s", b->scope, module, part);

    return input(b, row_tensor(name, ROLE_WEIGHT, ACCEL_F32, size));
}

static void output(Builder *b, const char *name, TensorRole role,
                   enum accel_dtype dtype, int64_t size, Value *value)
{
    declare(b, row_tensor(g_strdup(name), role, dtype, size));
    check(b, accel_graph_output(b->graph, name, value));
}

/* These sharding annotations alone decide how the model uses several chips. */
static Value *split(Builder *b, Value *x, int axis, int64_t units,
                    uint32_t repeat)
{
    struct accel_split splits[ACCEL_MAX_RANK] = { 0 };

    splits[axis] =
        (struct accel_split){ b->network->options.mesh_axes, repeat, units };
    if (splits[axis].mesh_axes) {
        check(b, accel_graph_shard(b->graph, x, splits));
    }
    return x;
}

static Value *whole(Builder *b, Value *x)
{
    if (b->network->options.mesh_axes) {
        check(b, accel_graph_shard(b->graph, x, NULL));
    }
    return x;
}

static Value *add(Builder *b, Value *x, Value *y)
{
    return accel_graph_binary(b->graph, ACCEL_ADD, x, y);
}

/*
 * Converts `x` for the matrix engine (MME), which is fastest with two bf16
 * operands. f16 would be no faster, and activations overflow it.
 */
static Value *operand(Builder *b, Value *x)
{
    return b->dtype == ACCEL_BF16 && !b->quantization
               ? accel_graph_cast(b->graph, x, ACCEL_BF16)
               : x;
}

/* `matrix` is [outputs, inputs]. */
static Value *project(Builder *b, Value *x, Value *matrix)
{
    return accel_graph_matmul(
        b->graph, x, accel_graph_transpose(b->graph, matrix, 0, 1), ACCEL_F32);
}

/* Keeps the largest magnitude of each column of `x`, over all launches. */
static void observe(Builder *b, const char *module, Value *x, int64_t size)
{
    char *name = g_strdup_printf("%s%s.peaks", b->scope, module);
    Value *peaks =
        whole(b, input(b, row_tensor(name, ROLE_PEAKS, ACCEL_F32, size)));
    Value *fresh =
        accel_graph_reshape(b->graph, peak_along(b->graph, x, 0), 1, &size);

    check(b, accel_graph_store(
                 b->graph, peaks,
                 accel_graph_binary(b->graph, ACCEL_MAX, peaks, fresh)));
}

/* `name` is that of the matrix in the checkpoint. */
static Value *project_quantized(Builder *b, Value *x, const char *name,
                                QuantizedMatrix matrix)
{
    static const char *const suffixes[] = { "codes", "scales", "smoothing" };
    Value *parts[PART_COUNT];

    matrix.e4m3_max = b->network->options.e4m3_max;
    if (matrix.kind == QUANTIZE_INT4 && matrix.inputs % INT4_BLOCK) {
        matrix.kind = QUANTIZE_INT8_WEIGHTS;
    }
    for (int i = 0; i < PART_COUNT; i++) {
        g_autofree char *label = g_strdup_printf("%s.%s", name, suffixes[i]);
        PartType type = quantized_part(&matrix, i);

        declare(b, (NetworkTensor){
                       .name = g_strdup(name),
                       .role = ROLE_CODES + i,
                       .dtype = type.dtype,
                       .rank = 2,
                       .shape = { type.shape[0], type.shape[1] },
                       .matrix = matrix,
                   });
        parts[i] =
            accel_graph_input(b->graph, label, type.dtype, 2, type.shape);
    }
    return quantized_product(b->graph, &matrix, x, parts);
}

static Value *product(Builder *b, const char *module, Value *x, int64_t inputs,
                      int64_t outputs)
{
    Value *matrix, *y;

    name_ops(b, module);
    if (b->network->options.task == TASK_CALIBRATE) {
        observe(b, module, x, inputs);
    }
    if (b->quantization) {
        g_autofree char *name =
            g_strdup_printf("%s%s.weight", b->scope, module);
        QuantizedMatrix quantized = {
            .kind = b->quantization,
            .outputs = outputs,
            .inputs = inputs,
            .inputs_first = b->layout->inputs_first,
        };

        y = project_quantized(b, x, name, quantized);
    } else if (b->layout->inputs_first) {
        matrix = input(b, matrix_tensor(b, module, inputs, outputs));
        y = accel_graph_matmul(b->graph, x, matrix, ACCEL_F32);
    } else {
        y = project(b, x, input(b, matrix_tensor(b, module, outputs, inputs)));
    }
    return y;
}

static Value *linear(Builder *b, const char *module, Value *x, int64_t inputs,
                     int64_t outputs, bool bias)
{
    x = product(b, module, x, inputs, outputs);
    return bias ? add(b, x, vector(b, module, "bias", outputs)) : x;
}

/*
 * Projects back to the residual stream. In a bf16 or quantised model, the
 * chips' partial sums cross the links in bf16.
 */
static Value *project_to_residual(Builder *b, const char *module, Value *x,
                                  int64_t inputs, bool bias)
{
    int64_t outputs = b->config->hidden;

    x = product(b, module, x, inputs, outputs);
    if (b->network->options.mesh_axes &&
        (b->dtype == ACCEL_BF16 || b->quantization)) {
        x = accel_graph_cast(b->graph, x, ACCEL_BF16);
        x = accel_graph_cast(b->graph, x, ACCEL_F32);
    }
    return bias ? add(b, x, vector(b, module, "bias", outputs)) : x;
}

static Value *norm(Builder *b, const char *module, Value *x)
{
    float epsilon = (float)b->config->norm_epsilon;
    Value *weight = vector(b, module, "weight", b->config->hidden);

    name_ops(b, module);
    if (b->layout->rms_norm) {
        x = accel_graph_rms_norm(b->graph, x, weight, epsilon);
    } else {
        Value *bias = vector(b, module, "bias", b->config->hidden);

        x = accel_graph_layer_norm(b->graph, x, weight, bias, epsilon);
    }
    return operand(b, x);
}

static Value *split_heads(Builder *b, Value *x, accel_dim tokens, int64_t heads)
{
    accel_dim shape[] = { tokens, heads, b->config->head_size };

    /* Keep each query head on the chip that has its key and value head. */
    return split(b,
                 accel_graph_reshape(b->graph, x, G_N_ELEMENTS(shape), shape),
                 1, b->config->kv_heads, 1);
}

static Value *rotate(Builder *b, Value *x)
{
    const Rope *rope = &b->config->rope;

    return rope->size ? accel_graph_rope(b->graph, x, b->step[ROLE_POSITIONS],
                                         b->frequencies, rope->style)
                      : x;
}

/* Declares a KV cache, writes `fresh` to its slots, and returns its pages. */
static Value *append_to_cache(Builder *b, const char *name, Value *fresh)
{
    int64_t heads = b->config->kv_heads, size = b->config->head_size;
    accel_dim slots[] = { accel_dim_mul(b->graph, b->pages, PAGE_TOKENS), heads,
                          size };
    accel_dim pages[] = { b->pages, PAGE_TOKENS, heads, size };
    NetworkTensor tensor = {
        .name = g_strdup_printf("%s%s", b->scope, name),
        .role = ROLE_CACHE,
        .dtype = network_cache_dtype(&b->network->options),
        .rank = 2,
        .shape = { PAGE_TOKENS, heads * size },
    };
    Value *cache = accel_graph_input(b->graph, tensor.name, tensor.dtype,
                                     G_N_ELEMENTS(slots), slots);

    declare(b, tensor);
    split(b, cache, 1, heads, 1);
    check(b, accel_graph_scatter(b->graph, cache, b->step[ROLE_SLOTS], fresh));
    return accel_graph_reshape(b->graph, cache, G_N_ELEMENTS(pages), pages);
}

enum {
    QUERY,
    KEY,
    VALUE,
    PROJECTIONS
};

static void project_heads(Builder *b, Value *x, Value *parts[PROJECTIONS])
{
    const ModelConfig *c = b->config;
    const Layout *names = b->layout;
    const char *modules[] = { names->query, names->key, names->value };
    int64_t heads[] = { c->heads, c->kv_heads, c->kv_heads };
    int64_t start = 0, total = (c->heads + 2 * c->kv_heads) * c->head_size;
    Value *fused = names->qkv
                       ? linear(b, names->qkv, x, c->hidden, total, c->qkv_bias)
                       : NULL;

    if (fused && c->heads == c->kv_heads) {
        split(b, fused, 1, c->heads, PROJECTIONS);
    }
    for (int i = 0; i < PROJECTIONS; i++) {
        int64_t width = heads[i] * c->head_size;
        Value *part =
            names->qkv
                ? accel_graph_slice(b->graph, fused, 1, start, width, 1)
                : linear(b, modules[i], x, c->hidden, width, c->qkv_bias);

        parts[i] = split_heads(b, part, b->tokens, heads[i]);
        start += width;
    }
}

static float score_scale(const ModelConfig *c, int64_t layer)
{
    double scale = c->scale_by_head_size ? 1 / sqrt((double)c->head_size) : 1;

    return (float)(c->scale_by_layer ? scale / (double)(layer + 1) : scale);
}

static Value *attention(Builder *b, Value *x, int64_t layer)
{
    const ModelConfig *c = b->config;
    struct accel_attention_options options = {
        .struct_size = sizeof(options),
        .scale = score_scale(c, layer),
        .causal = true,
    };
    accel_dim joined[] = { b->tokens, c->heads * c->head_size };
    Value *parts[PROJECTIONS], *queries, *keys, *values;

    project_heads(b, x, parts);
    name_ops(b, "attention");
    queries = operand(b, rotate(b, parts[QUERY]));
    keys = append_to_cache(b, "keys", rotate(b, parts[KEY]));
    values = append_to_cache(b, "values", parts[VALUE]);
    x = accel_graph_paged_attention(
        b->graph, queries, keys, values, b->step[ROLE_PAGE_TABLE],
        b->step[ROLE_STARTS], b->step[ROLE_LENGTHS], &options);
    x = accel_graph_reshape(b->graph, x, G_N_ELEMENTS(joined), joined);
    return project_to_residual(b, b->layout->attention_output, x, joined[1],
                               c->attention_output_bias);
}

static Value *mlp(Builder *b, Value *x)
{
    const ModelConfig *c = b->config;
    const Layout *names = b->layout;
    Value *up = linear(b, names->up, x, c->hidden, c->inner, c->mlp_bias);

    split(b, up, 1, c->inner % INT4_BLOCK ? c->inner : c->inner / INT4_BLOCK,
          1);
    if (names->gate) {
        x = linear(b, names->gate, x, c->hidden, c->inner, c->mlp_bias);
        x = accel_graph_unary(b->graph, c->activation, x);
        x = accel_graph_binary(b->graph, ACCEL_MUL, x, up);
    } else {
        x = accel_graph_unary(b->graph, c->activation, up);
    }
    return project_to_residual(b, names->down, operand(b, x), c->inner,
                               c->mlp_bias);
}

static Value *layer(Builder *b, Value *x, int64_t index)
{
    const Layout *names = b->layout;
    Value *normed;

    enter(b, g_strdup_printf("%s%s.%" PRId64 ".", names->prefix, names->layers,
                             index));
    normed = norm(b, names->attention_norm, x);
    x = whole(b, add(b, x, attention(b, normed, index)));
    if (names->mlp_norm) {
        normed = norm(b, names->mlp_norm, x);
    }
    return whole(b, add(b, x, mlp(b, normed)));
}

static void prepare_rope(Builder *b)
{
    const Rope *rope = &b->config->rope;
    float frequencies[MAX_HEAD_SIZE / 2];
    accel_dim pairs = rope->size / 2;

    for (int64_t i = 0; i < pairs; i++) {
        frequencies[i] = (float)rope_frequency(rope, i);
    }
    b->frequencies =
        accel_graph_constant(b->graph, ACCEL_F32, 1, &pairs, frequencies);
}

static Value *table(Builder *b, const char *module, int64_t count, bool tied)
{
    NetworkTensor tensor = matrix_tensor(b, module, count, b->config->hidden);

    tensor.tied = tied;
    tensor.by_rows = !tied;
    return input(b, tensor);
}

static Value *embed(Builder *b, Value *embedding)
{
    Value *x = accel_graph_gather(b->graph, embedding, b->step[ROLE_TOKENS]);

    x = accel_graph_cast(b->graph, x, ACCEL_F32);
    if (b->layout->positions) {
        Value *all = table(b, b->layout->positions, b->config->context, false);

        x = add(b, x,
                accel_graph_gather(b->graph, all, b->step[ROLE_POSITIONS]));
    }
    return x;
}

/* The LM head is never quantised: its error would go straight to the logits. */
static Value *head(Builder *b, Value *x, Value *embedding)
{
    const ModelConfig *c = b->config;

    if (c->tied) {
        x = project(b, x, embedding);
    } else {
        Value *matrix =
            input(b, matrix_tensor(b, HEAD_MODULE, c->vocab, c->hidden));

        x = project(b, x, split(b, matrix, 0, 0, 1));
    }
    return c->head_bias ? add(b, x, vector(b, HEAD_MODULE, "bias", c->vocab))
                        : x;
}

static Value *reduce(Builder *b, enum accel_reduction op, Value *x)
{
    return accel_graph_reduce(b->graph, op, x, -1);
}

static void predict(Builder *b, Value *logits)
{
    output(b, "logits", ROLE_LOGITS, ACCEL_F32, b->config->vocab, logits);
    output(b, "best", ROLE_BEST, ACCEL_I32, 1,
           reduce(b, ACCEL_REDUCE_ARGMAX, logits));
    output(b, "checksum", ROLE_CHECKSUM, ACCEL_F32, 1,
           reduce(b, ACCEL_REDUCE_SUM, logits));
}

static void score(Builder *b, Value *logits)
{
    struct accel_graph *graph = b->graph;
    Value *top = reduce(b, ACCEL_REDUCE_MAX, logits);
    Value *powers = accel_graph_unary(
        graph, ACCEL_EXP, accel_graph_binary(graph, ACCEL_SUB, logits, top));
    Value *total = accel_graph_unary(graph, ACCEL_LOG,
                                     reduce(b, ACCEL_REDUCE_SUM, powers));
    Value *target = accel_graph_take(graph, logits, b->step[ROLE_TARGETS]);
    Value *losses =
        add(b, total, accel_graph_binary(graph, ACCEL_SUB, top, target));

    output(b, "loss", ROLE_LOSS, ACCEL_F32, 1,
           accel_graph_reduce(graph, ACCEL_REDUCE_SUM, losses, 0));
}

static void finish(Builder *b, Value *x, Value *embedding)
{
    enter(b, g_strdup(b->layout->prefix));
    name_ops(b, b->layout->final_norm);
    x = accel_graph_gather(b->graph, x, b->step[ROLE_ROWS]);
    x = norm(b, b->layout->final_norm, x);
    enter(b, g_strdup(""));
    name_ops(b, HEAD_MODULE);
    switch (b->network->options.task) {
    case TASK_PREDICT:
        predict(b, whole(b, head(b, x, embedding)));
        break;
    case TASK_LOGITS:
        output(b, "logits", ROLE_LOGITS, b->dtype, b->config->vocab,
               accel_graph_cast(b->graph, head(b, x, embedding), b->dtype));
        break;
    case TASK_SCORE:
        score(b, whole(b, head(b, x, embedding)));
        break;
    case TASK_CALIBRATE:
        observe(b, HEAD_MODULE, x, b->config->hidden);
        break;
    }
}

/* Declares the symbols, in the order of their enum, and a step's inputs. */
static void declare_step(Builder *b)
{
    struct accel_graph *graph = b->graph;
    const NetworkOptions *options = &b->network->options;
    int64_t most = (int64_t)MAX(options->most_tokens, MAX_STEP_TOKENS);
    accel_dim tokens = accel_graph_symbol(graph, "tokens", 1, most);
    accel_dim sequences =
        accel_graph_symbol(graph, "sequences", 1,
                           (int64_t)MAX(options->most_sequences, MAX_BATCH));
    accel_dim rows = accel_graph_symbol(graph, "rows", 0, most);
    accel_dim pages = accel_graph_symbol(graph, "pages", 1, MAX_PAGES);
    accel_dim width = accel_graph_symbol(
        graph, "width", 1, (int64_t)pages_for((size_t)b->config->context));
    const struct {
        const char *name;
        unsigned rank;
        accel_dim shape[2];
    } inputs[STEP_ROLES] = {
        [ROLE_TOKENS] = { "ids", 1, { tokens } },
        [ROLE_POSITIONS] = { "positions", 1, { tokens } },
        [ROLE_SLOTS] = { "slots", 1, { tokens } },
        [ROLE_STARTS] = { "starts", 1, { accel_dim_add(graph, sequences, 1) } },
        [ROLE_LENGTHS] = { "lengths", 1, { sequences } },
        [ROLE_PAGE_TABLE] = { "page_table", 2, { sequences, width } },
        [ROLE_ROWS] = { "head_rows", 1, { rows } },
        [ROLE_TARGETS] = { "targets", 2, { rows, 1 } },
    };

    b->tokens = tokens;
    b->pages = pages;
    for (int role = 0; role < STEP_ROLES; role++) {
        declare(b, row_tensor(g_strdup(inputs[role].name), role, ACCEL_I32, 0));
        b->step[role] =
            accel_graph_input(graph, inputs[role].name, ACCEL_I32,
                              inputs[role].rank, inputs[role].shape);
        whole(b, b->step[role]);
    }
}

static void build(Builder *b)
{
    const ModelConfig *c = b->config;
    Value *embedding, *x;

    declare_step(b);
    if (c->rope.size) {
        prepare_rope(b);
    }
    enter(b, g_strdup(b->layout->prefix));
    embedding = table(b, b->layout->embedding, c->vocab, c->tied);
    name_ops(b, b->layout->embedding);
    x = whole(b, embed(b, split(b, embedding, 0, 0, 1)));
    for (int64_t i = 0; i < c->layers && b->ok; i++) {
        x = layer(b, x, i);
    }
    finish(b, x, embedding);
    enter(b, NULL);
}

Network *network_build(const ModelConfig *config, const NetworkOptions *options,
                       Error *err)
{
    Network *network = xcalloc(1, sizeof(*network));
    Builder builder = {
        .network = network,
        .config = config,
        .layout = config->layout,
        .dtype = options->dtype,
        .quantization = options->quantization,
        .ok = true,
        .err = err,
    };

    network->config = *config;
    network->options = *options;
    check(&builder, accel_graph_create(&network->graph));
    if (builder.ok) {
        builder.graph = network->graph;
        build(&builder);
    }
    if (!builder.ok) {
        network_free(network);
        return NULL;
    }
    return network;
}

static void shrink(NetworkTensor *tensor)
{
    const Share *share = &tensor->share;

    if (tensor->role == ROLE_CACHE) {
        tensor->shape[1] = share->count[1] * share->count[2];
    } else if (tensor->role == ROLE_LOGITS) {
        tensor->shape[0] = share->count[1];
    } else if (tensor->role > ROLE_CACHE) {
        for (unsigned axis = 0; axis < tensor->rank; axis++) {
            tensor->shape[axis] = share->repeat[axis] * share->count[axis];
        }
    }
}

Network *network_partition(const Network *network,
                           const struct accel_mesh *mesh, Error *err)
{
    Network *part = xcalloc(1, sizeof(*part));
    bool ok = succeeded(
        accel_graph_partition(network->graph, mesh, &part->graph), err);

    part->config = network->config;
    part->options = network->options;
    part->tensors = xcalloc(network->tensor_count, sizeof(*part->tensors));
    for (size_t i = 0; ok && i < network->tensor_count; i++) {
        NetworkTensor *tensor = &part->tensors[part->tensor_count++];

        *tensor = network->tensors[i];
        tensor->name = g_strdup(tensor->name);
        tensor->share.struct_size = sizeof(tensor->share);
        ok = succeeded(
            accel_graph_get_shard(part->graph, i, NULL, &tensor->share), err);
        shrink(tensor);
    }
    if (!ok) {
        network_free(part);
        return NULL;
    }
    return part;
}

void network_free(Network *network)
{
    if (!network) {
        return;
    }
    for (size_t i = 0; i < network->tensor_count; i++) {
        free(network->tensors[i].name);
    }
    free(network->tensors);
    accel_graph_destroy(network->graph);
    free(network);
}

const char *network_type_name(const NetworkOptions *options)
{
    return options->quantization ? quantization_name(options->quantization)
                                 : accel_dtype_name(options->dtype);
}

static uint64_t row_bytes(const NetworkTensor *tensor)
{
    return (uint64_t)tensor->shape[tensor->rank - 1] *
           accel_dtype_size(tensor->dtype);
}

uint64_t network_tensor_bytes(const NetworkTensor *tensor)
{
    return row_bytes(tensor) *
           (tensor->rank == 2 ? (uint64_t)tensor->shape[0] : 1);
}

uint64_t network_decode_bytes(const Network *network)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < network->tensor_count; i++) {
        const NetworkTensor *tensor = &network->tensors[i];

        if (tensor->role == ROLE_WEIGHT || tensor->role >= ROLE_CODES) {
            bytes += tensor->by_rows ? row_bytes(tensor)
                                     : network_tensor_bytes(tensor);
        }
    }
    return bytes;
}
