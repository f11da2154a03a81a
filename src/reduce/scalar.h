/* Rare kernels that gain little from vectors. Every set shares them. */
#ifndef HK_REDUCE_SCALAR_H
#define HK_REDUCE_SCALAR_H

#include "reduce/reduce.h"

hk_fold hk_average_i8, hk_average_i16, hk_average_i32, hk_average_i64;
hk_fold hk_average_u8, hk_average_u16, hk_average_u32, hk_average_u64;
hk_divide hk_divide_i8, hk_divide_i16, hk_divide_i32, hk_divide_i64;
hk_divide hk_divide_u8, hk_divide_u16, hk_divide_u32, hk_divide_u64;
hk_fold hk_product_c64, hk_product_c128;

#endif
