#pragma once

#include "support/testing.h"

void add_rule_tests(TCase *tests);
void add_provider_tests(TCase *tests);
