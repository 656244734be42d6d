/* SPDX-License-Identifier: MIT */
/* The table of supported ggml operations, and the checks common to them all. */
#include "ops.h"

const Op *op_find(enum ggml_op op)
{
    static const Op *const ops[GGML_OP_COUNT] = {
        [GGML_OP_ADD] = &op_arithmetic,
        [GGML_OP_ADD1] = &op_arithmetic,
        [GGML_OP_ADD_ID] = &op_add_id,
        [GGML_OP_ARGMAX] = &op_reduce,
        [GGML_OP_ARGSORT] = &op_sort,
        [GGML_OP_CLAMP] = &op_function,
        [GGML_OP_CONCAT] = &op_concat,
        [GGML_OP_CONT] = &op_copy,
        [GGML_OP_COS] = &op_function,
        [GGML_OP_CPY] = &op_copy,
        [GGML_OP_CUMSUM] = &op_reduce,
        [GGML_OP_DIV] = &op_arithmetic,
        [GGML_OP_DUP] = &op_copy,
        [GGML_OP_FILL] = &op_function,
        [GGML_OP_FLASH_ATTN_EXT] = &op_flash_attn,
        [GGML_OP_GET_ROWS] = &op_get_rows,
        [GGML_OP_GLU] = &op_glu,
        [GGML_OP_GROUP_NORM] = &op_group_norm,
        [GGML_OP_L2_NORM] = &op_norm,
        [GGML_OP_LEAKY_RELU] = &op_function,
        [GGML_OP_LOG] = &op_function,
        [GGML_OP_MEAN] = &op_reduce,
        [GGML_OP_MUL] = &op_arithmetic,
        [GGML_OP_MUL_MAT] = &op_mul_mat,
        [GGML_OP_MUL_MAT_ID] = &op_mul_mat_id,
        [GGML_OP_NORM] = &op_norm,
        [GGML_OP_PAD] = &op_pad,
        [GGML_OP_POOL_1D] = &op_pool,
        [GGML_OP_POOL_2D] = &op_pool,
        [GGML_OP_REPEAT] = &op_repeat,
        [GGML_OP_RMS_NORM] = &op_norm,
        [GGML_OP_ROPE] = &op_rope,
        [GGML_OP_SCALE] = &op_function,
        [GGML_OP_SET_ROWS] = &op_set_rows,
        [GGML_OP_SIN] = &op_function,
        [GGML_OP_SOFT_MAX] = &op_soft_max,
        [GGML_OP_SQR] = &op_function,
        [GGML_OP_SQRT] = &op_function,
        [GGML_OP_SUB] = &op_arithmetic,
        [GGML_OP_SUM] = &op_reduce,
        [GGML_OP_SUM_ROWS] = &op_reduce,
        [GGML_OP_TOP_K] = &op_sort,
        [GGML_OP_UNARY] = &op_unary,
    };

    return ops[op];
}

static bool can_address(const struct ggml_tensor *tensor)
{
    size_t size = ggml_type_size(tensor->type);

    if (!dtype_of(tensor->type) ||
        (tensor->view_src && tensor->view_src->type != tensor->type)) {
        return false;
    }
    if (format_of(tensor->type)) {
        return tensor->nb[0] == size;
    }
    return (tensor->nb[0] | tensor->nb[1] | tensor->nb[2] | tensor->nb[3] |
            tensor->view_offs) %
               size ==
           0;
}

bool op_is_supported(const struct ggml_tensor *node)
{
    const Op *op = op_find(node->op);

    if (ggml_op_is_empty(node->op)) {
        return true;
    }
    if (!op || !can_address(node) ||
        !(node->view_src || ggml_is_contiguous(node))) {
        return false;
    }
    for (unsigned i = 0; i < op->sources; i++) {
        if (node->src[i] && !can_address(node->src[i])) {
            return false;
        }
    }
    return op->supports(node);
}
