/* The facts that do not come from the library. */
#ifndef CLI_DOCTOR_MACHINE_H
#define CLI_DOCTOR_MACHINE_H

#include "doctor/facts.h"

void survey_system(fact_list *facts);
void survey_limits(fact_list *facts);
void survey_network(fact_list *facts);
/* These could hang, and give up after `seconds`. The first needs the library's facts. */
void survey_files(fact_list *facts, double seconds);
void survey_backends(fact_list *facts, double seconds);
void survey_vendors(fact_list *facts, double seconds);

#endif
