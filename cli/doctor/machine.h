/* The facts that do not come from the library. */
#ifndef CLI_DOCTOR_MACHINE_H
#define CLI_DOCTOR_MACHINE_H

#include "doctor/facts.h"

void survey_system(fact_list *facts);
void survey_limits(fact_list *facts);
void survey_network(fact_list *facts);
/* `seconds` bounds the loading of their libraries. */
void survey_vendors(fact_list *facts, double seconds);

#endif
