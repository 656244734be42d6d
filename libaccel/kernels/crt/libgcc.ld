/* SPDX-License-Identifier: MIT */
/* What accel-cc's runtime takes from libgcc: clang's calls for double and 128-bit division. */
EXTERN(__adddf3 __subdf3 __muldf3 __divdf3)
EXTERN(__eqdf2 __nedf2 __ltdf2 __ledf2 __gtdf2 __gedf2 __unorddf2)
EXTERN(__extendsfdf2 __truncdfsf2)
EXTERN(__floatsidf __floatunsidf __floatdidf __floatundidf)
EXTERN(__fixdfsi __fixunsdfsi __fixdfdi __fixunsdfdi)
EXTERN(__divti3 __udivti3 __modti3 __umodti3)

/* libgcc's line numbers would only make each kernel's file larger. */
SECTIONS { /DISCARD/ : { *(.debug_* .rela.debug_*) } }
