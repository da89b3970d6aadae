/* The ways in which a user may name a function. */
#pragma once

#include "symbolize/naming.h"

/* Appends the name that views show, the plain one, its aliases, and its longer forms. */
void symbol_spellings(const struct symbol *symbol, string_vector *names);
