/* The tools' exit statuses. */
#pragma once

enum { EXIT_USAGE = 2 };

/* Of a tool that runs a command and passes on its status, as a shell, env and timeout use them. */
enum { EXIT_LAUNCHER = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };
