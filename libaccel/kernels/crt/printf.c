/* SPDX-License-Identifier: MIT */
/* printf, into the launch's log. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "tpc/kernel_file.h"
#include "tpc/tpc.h"

#define DIGITS 15
#define MAX_PRECISION 64
/* The 309 digits of the largest double, a point and the precision. */
#define FIELD_SIZE (312 + MAX_PRECISION)

struct field {
    char text[FIELD_SIZE];
    int length;
};

struct spec {
    bool left, zeros, alternate;
    const char *sign;
    int width, precision;
    /* The width of an integer argument. */
    unsigned bits;
    char conversion;
};

static unsigned log_tensor(void)
{
    return tpc_launch()->tensor_count - 1;
}

static void put(long *end, char byte)
{
    const long at[QNPU_DIMS] = { TPC_LOG_HEADER + (*end)++ };
    const int32_t lane = (unsigned char)byte;

    tile_store_clipped(0, &lane, log_tensor(), at, 1);
}

static void put_many(long *end, char byte, int count)
{
    while (count-- > 0) {
        put(end, byte);
    }
}

static void put_padded(long *end, const struct spec *spec, const char *prefix,
                       const char *text, int length)
{
    int padding = spec->width - (int)strlen(prefix) - length;

    put_many(end, ' ', spec->left || spec->zeros ? 0 : padding);
    while (*prefix) {
        put(end, *prefix++);
    }
    put_many(end, '0', spec->zeros && !spec->left ? padding : 0);
    for (int i = 0; i < length; i++) {
        put(end, text[i]);
    }
    put_many(end, ' ', spec->left ? padding : 0);
}

static void add(struct field *field, char byte)
{
    field->text[field->length++] = byte;
}

static void add_integer(struct field *field, uint64_t value, unsigned base,
                        const char *digits, int least)
{
    if (value > 0 || least > 0) {
        add_integer(field, value / base, base, digits, least - 1);
        add(field, digits[value % base]);
    }
}

static void put_integer(long *end, struct spec *spec, uint64_t value)
{
    bool is_signed = spec->conversion == 'd' || spec->conversion == 'i';
    bool upper = spec->conversion == 'X';
    unsigned base = spec->conversion == 'o'                ? 8
                    : is_signed || spec->conversion == 'u' ? 10
                                                           : 16;
    unsigned unused = 64 - spec->bits;
    const char *prefix = is_signed ? spec->sign : "";
    struct field field;

    value = value << unused >> unused;
    if (is_signed && value >> (spec->bits - 1)) {
        value = -value << unused >> unused;
        prefix = "-";
    }
    if (base != 10 && value > 0 &&
        (spec->alternate || spec->conversion == 'p')) {
        prefix = base == 8 ? "0" : upper ? "0X" : "0x";
    }
    field.length = 0;
    add_integer(&field, value, base,
                upper ? "0123456789ABCDEF" : "0123456789abcdef",
                spec->precision < 0 ? 1 : spec->precision);
    spec->zeros &= spec->precision < 0;
    put_padded(end, spec, prefix, field.text, field.length);
}

/* digits / 10^(DIGITS - 1) * 10^exponent */
struct decimal {
    uint64_t digits;
    int exponent;
};

static uint64_t power_of_ten(int exponent)
{
    return exponent > 0 ? 10 * power_of_ten(exponent - 1) : 1;
}

static struct decimal carry(struct decimal x)
{
    if (x.digits >= power_of_ten(DIGITS)) {
        return (struct decimal){ x.digits / 10, x.exponent + 1 };
    }
    return x;
}

static struct decimal to_decimal(double value)
{
    static const double powers[] = { 1e1,  1e2,  1e4,   1e8,  1e16,
                                     1e32, 1e64, 1e128, 1e256 };
    int exponent = 0;

    for (int i = sizeof(powers) / sizeof(*powers) - 1; i >= 0 && value != 0;
         i--) {
        if (value >= powers[i]) {
            value /= powers[i];
            exponent += 1 << i;
        } else if (value * powers[i] < 10) {
            value *= powers[i];
            exponent -= 1 << i;
        }
    }
    return carry((struct decimal){
        (uint64_t)(value * (double)power_of_ten(DIGITS - 1) + 0.5), exponent });
}

/* Rounds to @count significant digits, ties to even. */
static struct decimal round_to(struct decimal x, int count)
{
    if (count < DIGITS) {
        uint64_t unit = power_of_ten(DIGITS - (count < -1 ? -1 : count));

        x.digits =
            (x.digits + unit / 2 - 1 + x.digits / unit % 2) / unit * unit;
    }
    return carry(x);
}

/* The digits from the place of 10^@first to that of 10^@last. */
static void add_digits(struct field *field, struct decimal x, int first,
                       int last, bool trim)
{
    for (int place = first; place >= last; place--) {
        int from_end = DIGITS - 1 - (x.exponent - place);

        if (place == -1) {
            add(field, '.');
        }
        add(field, from_end >= 0 && from_end < DIGITS
                       ? '0' + x.digits / power_of_ten(from_end) % 10
                       : '0');
    }
    while (trim && last < 0 && field->text[field->length - 1] == '0') {
        field->length--;
    }
    field->length -= trim && field->text[field->length - 1] == '.';
}

static void add_float(struct field *field, const struct spec *spec,
                      double value)
{
    int precision = spec->precision < 0 ? 6 : spec->precision;
    bool general = spec->conversion == 'g', fixed = spec->conversion == 'f';
    bool trim = general && !spec->alternate;
    struct decimal x = to_decimal(value);

    precision -= general && precision > 0;
    x = round_to(x, 1 + precision + (fixed ? x.exponent : 0));
    if (general && x.exponent >= -4 && x.exponent <= precision) {
        fixed = true;
        precision -= x.exponent;
    }
    if (fixed) {
        add_digits(field, x, x.exponent > 0 ? x.exponent : 0, -precision, trim);
        return;
    }
    add_digits(field, (struct decimal){ x.digits, 0 }, 0, -precision, trim);
    add(field, 'e');
    add(field, x.exponent < 0 ? '-' : '+');
    add_integer(field, x.exponent < 0 ? -x.exponent : x.exponent, 10,
                "0123456789", 2);
}

static void put_float(long *end, struct spec *spec, double value)
{
    const char *sign = __builtin_signbit(value) ? "-" : spec->sign;
    struct field field;

    if (!isfinite(value)) {
        spec->zeros = false;
        put_padded(end, spec, sign, isnan(value) ? "nan" : "inf", 3);
        return;
    }
    field.length = 0;
    add_float(&field, spec, __builtin_fabs(value));
    put_padded(end, spec, sign, field.text, field.length);
}

static int read_number(const char **format, va_list *args)
{
    int number = 0;

    if (**format == '*') {
        ++*format;
        return va_arg(*args, int);
    }
    while (**format >= '0' && **format <= '9') {
        number = 10 * number + *(*format)++ - '0';
    }
    return number;
}

static bool read_flag(struct spec *spec, char flag)
{
    spec->left |= flag == '-';
    spec->zeros |= flag == '0';
    spec->alternate |= flag == '#';
    if (flag == '+' || (flag == ' ' && !*spec->sign)) {
        spec->sign = flag == '+' ? "+" : " ";
    }
    return flag == '-' || flag == '0' || flag == '#' || flag == '+' ||
           flag == ' ';
}

static struct spec read_spec(const char **format, va_list *args)
{
    struct spec spec = { .sign = "", .precision = -1, .bits = 32 };

    while (read_flag(&spec, **format)) {
        ++*format;
    }
    spec.width = read_number(format, args);
    if (spec.width < 0) {
        spec.left = true;
        spec.width = -spec.width;
    }
    if (**format == '.') {
        ++*format;
        spec.precision = read_number(format, args);
    }
    for (char c;
         (c = **format) == 'h' || c == 'l' || c == 'z' || c == 'j' || c == 't';
         ++*format) {
        spec.bits = c == 'h' ? spec.bits / 2 : 64;
    }
    spec.conversion = **format;
    *format += spec.conversion != 0;
    return spec;
}

static void put_string(long *end, const struct spec *spec, const char *text)
{
    int length = 0;

    while (length != spec->precision && text[length]) {
        length++;
    }
    put_padded(end, spec, "", text, length);
}

static void put_argument(long *end, struct spec spec, va_list *args)
{
    if (spec.conversion != 's' && spec.precision > MAX_PRECISION) {
        spec.precision = MAX_PRECISION;
    }
    switch (spec.conversion) {
    case 's':
        put_string(end, &spec, va_arg(*args, const char *));
        break;
    case 'c':
        put_padded(end, &spec, "", &(char){ va_arg(*args, int) }, 1);
        break;
    case 'f':
    case 'e':
    case 'g':
        put_float(end, &spec, va_arg(*args, double));
        break;
    case '%':
        put(end, '%');
        break;
    case 'd':
    case 'i':
    case 'u':
    case 'o':
    case 'x':
    case 'X':
    case 'p':
        /* Every integer takes a whole register in this ABI. */
        put_integer(end, &spec, va_arg(*args, uint64_t));
        break;
    default:
        (void)va_arg(*args, uint64_t);
        put(end, '?');
        break;
    }
}

int printf(const char *format, ...)
{
    const long at[QNPU_DIMS] = { 0 };
    int32_t bytes[TPC_LOG_HEADER];
    long start = 0, end;
    va_list args;

    if (!tpc_arg(TPC_LOG_ARG)) {
        return -1;
    }
    tile_load(bytes, log_tensor(), at, TPC_LOG_HEADER);
    for (int i = 0; i < TPC_LOG_HEADER; i++) {
        start |= (long)bytes[i] << 8 * i;
    }

    va_start(args, format);
    for (end = start; *format;) {
        if (*format++ == '%') {
            put_argument(&end, read_spec(&format, &args), &args);
        } else {
            put(&end, format[-1]);
        }
    }
    va_end(args);

    for (int i = 0; i < TPC_LOG_HEADER; i++) {
        bytes[i] = end >> 8 * i;
    }
    tile_store(bytes, log_tensor(), at, TPC_LOG_HEADER);
    return end - start;
}
