/* SPDX-License-Identifier: MIT */
/* The disassembler's names for the tile instructions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "compiler/text/tpc_code.h"
#include "qnpu/tpc.h"

/* With rd = a0, rs1 = a1 and rs2 = a2. */
#define WORD(opcode, funct3, funct7)                             \
    ((opcode) | 10 << 7 | (funct3) << 12 | 11 << 15 | 12 << 20 | \
     (uint32_t)(funct7) << 25)
#define TILE(class, funct7) WORD(QNPU_TILE_OPCODE, QNPU_TILE_##class, funct7)

/* The last of each list shows that no name before it is missing. */
static void tile_instructions_have_their_names(void **state)
{
    static const struct {
        uint32_t word;
        const char *text;
    } cases[] = {
        { TILE(LENGTH, 0), "tile.length a1" },
        { TILE(LENGTH, QNPU_SHAPE_WIDE | QNPU_SHAPE_ROWS),
          "tile.shape.wide a1, a2" },
        { TILE(UNARY, QNPU_UNARY_END - 1), "tile.spread_columns (a0), (a1)" },
        { TILE(REDUCE, QNPU_REDUCE_END - 1), "tile.reduce.xor (a0), (a1)" },
        { TILE(REDUCE, QNPU_REDUCE_MAX + QNPU_TILE_COLUMNS),
          "tile.reduce.columns.max (a0), (a1)" },
        { WORD(QNPU_TILE_OPCODE_BINARY, QNPU_TILE_SCALAR_RS2,
               QNPU_BINARY_END - 1),
          "tile.atan2 (a0), (a1), a2" },
        { TILE(LENGTH, 4), ".word 0x08c5850b" },
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        char text[64];
        FILE *out = fmemopen(text, sizeof(text), "w");

        assert_non_null(out);
        write_tpc_instruction(out, cases[i].word, 0);
        fclose(out);
        assert_string_equal(text, cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tile_instructions_have_their_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
