#ifndef HK_PAIRWISE_H
#define HK_PAIRWISE_H

#include "engine/step.h"

hk_schedule hk_pairwise_allreduce;

#endif
