/* The launcher's end of PMI-1: a store of keys and values, and a barrier. */
#pragma once

struct pmi_server;

struct pmi_server *pmi_server_create(int size);
void pmi_server_destroy(struct pmi_server *server);

/* Returns the rank's end of its socket, for the caller to close. */
int pmi_server_connect(struct pmi_server *server, int rank);

/* Readable when pmi_server_serve() has work. */
int pmi_server_descriptor(const struct pmi_server *server);

/* Never blocks. */
void pmi_server_serve(struct pmi_server *server);

/* No barrier can complete any more, so each one fails. */
void pmi_server_rank_exited(struct pmi_server *server, int rank);
