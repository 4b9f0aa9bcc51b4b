/* The command line. */
#pragma once

/* Fills `options`, or exits. */
void options_read(int argc, char **argv);
