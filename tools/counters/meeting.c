/* Sinew joins processes by address, given each one's number. Each host leaves a card in a private
 * shared folder, and the first answers with the roll and a random secret. Slurm tells the address
 * and the numbers, so there a user who brings a secret needs no folder. Nothing that Slurm gives
 * every host is hidden from other users. */
#include "counters/meeting.h"

#include "boot/meeting.h"
#include "common/cli.h"
#include "counters/options.h"
#include "util/clock.h"
#include "util/settings.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

/* Below those that Sinew derives for torchrun, and below the ephemeral ones. */
enum { FIRST_PORT = 11000, PORTS = 9000, POLL_MICROSECONDS = 50000 };

struct appointment {
    long host, hosts;
    char address[300];
    char secret[SETTING_TEXT_MAX];
};

static sinew_config *config;
static char *given_secret;
static char *folder, *card, *roll, *draft; /* the last two only on the first host */

/* ---- Settings -------------------------------------------------------------------------------- */

static void keep_setting(const sinew_setting_info *info, void *unused)
{
    (void)unused;
    if (settings_list_has("devices lifeline_devices module_dir", info->name))
        sinew_config_set(config, info->name, info->value);
}

static void forget_variables(void)
{
    for (char **entry = environ; *entry;) {
        char *name = must_allocate(strndup(*entry, strcspn(*entry, "=")));
        if (strncmp(name, "SINEW_", strlen("SINEW_")) == 0 && getenv(name))
            unsetenv(name);
        else
            entry++;
        free(name);
    }
}

void meeting_prepare(const struct place *place)
{
    if (sinew_config_create(&config) != SINEW_OK) errx(EXIT_FAILURE, "%s", sinew_last_error());
    sinew_list_settings(NULL, keep_setting, NULL);
    const char *secret = getenv("SINEW_SECRET");
    if (secret && strlen(secret) >= SECRET_MIN) given_secret = must_allocate(strdup(secret));
    forget_variables();
    if (*place->first_host && given_secret && !options.meeting_folder) return;

    const char *base = options.meeting_folder ? options.meeting_folder : getenv("HOME");
    folder = format_text("%s/.sinew-counters-%016" PRIx64, base ? base : ".", place->job);
    card = format_text("%s/%ld+%ld", folder, place->index, place->weight);
    if (place->index != 0) return;
    roll = format_text("%s/roll", folder);
    draft = format_text("%s/draft", folder);
}

static void note_tcp(const sinew_transport_info *info, void *is_usable)
{
    *(bool *)is_usable |= strcmp(info->name, "tcp") == 0 && !info->problem;
}

/* TCP leaves the fabric, and so its counters, to the command. */
static void prefer_tcp(void)
{
    bool is_usable = false;
    sinew_config_set(config, "transports", "tcp");
    sinew_list_transports(config, note_tcp, &is_usable);
    if (!is_usable) sinew_config_set(config, "transports", "^shm");
}

/* ---- Through a folder ------------------------------------------------------------------------ */

static int64_t deadline;

static bool wait_a_little(void)
{
    usleep(POLL_MICROSECONDS);
    errno = ETIMEDOUT;
    return clock_now() < deadline;
}

static bool leave_card(void)
{
    struct stat facts;
    if ((mkdir(folder, S_IRWXU) != 0 && errno != EEXIST) || lstat(folder, &facts) != 0)
        return false;
    errno = EPERM;
    if (!S_ISDIR(facts.st_mode) || facts.st_uid != geteuid() || facts.st_mode & (S_IRWXG | S_IRWXO))
        return false;
    int file = open(card, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return file >= 0 && close(file) == 0;
}

/* Lists the cards' tasks in `list`, unless NULL, and returns their weight. */
static long count_cards(FILE *list)
{
    long weight = 0;
    DIR *cards = opendir(folder);
    for (struct dirent *entry = NULL; cards && (entry = readdir(cards));) {
        char *plus = NULL;
        long index = strtol(entry->d_name, &plus, 10);
        if (*plus != '+') continue;
        weight += strtol(plus, NULL, 10);
        if (list) fprintf(list, "%ld\n", index);
    }
    if (cards) closedir(cards);
    return weight;
}

static int find_free_port(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(probe, (struct sockaddr *)&address, sizeof address) == 0)
        getsockname(probe, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    close(probe);
    return ntohs(address.sin_port);
}

static bool write_roll(const struct place *place)
{
    while (count_cards(NULL) < place->total)
        if (!wait_a_little()) return false;
    uint64_t secret[2];
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    if (*place->first_host && !options.meeting_folder) memcpy(host, place->first_host, sizeof host);
    FILE *file = getentropy(secret, sizeof secret) == 0 ? fopen(draft, "we") : NULL;
    if (!file) return false;
    fprintf(file, "%s:%d\n%016" PRIx64 "%016" PRIx64 "\n", host, find_free_port(), secret[0],
            secret[1]);
    count_cards(file);
    return fclose(file) == 0 && rename(draft, roll) == 0;
}

static bool read_roll(const struct place *place, struct appointment *appointment)
{
    char *path = format_text("%s/roll", folder);
    struct text text = {0};
    do {
        /* NFS forgets that a file was absent only once its folder is opened again. */
        close(open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        text_close(&text);
    } while (text_open(path, SIZE_MAX / 4, &text) && wait_a_little());
    const char *address = text_next_line(&text), *secret = text_next_line(&text);
    for (const char *index = NULL; (index = text_next_line(&text)); appointment->hosts++)
        appointment->host += strtol(index, NULL, 10) < place->index;
    if (secret) {
        snprintf(appointment->address, sizeof appointment->address, "%s", address);
        snprintf(appointment->secret, sizeof appointment->secret, "%s", secret);
    }
    text_close(&text);
    free(path);
    return secret && unlink(card) == 0;
}

static bool meet_in_folder(const struct place *place, struct appointment *appointment)
{
    deadline = clock_now() + options.wait_seconds * SECOND;
    if (!place->job)
        warnx("the launcher does not name the job, so its hosts cannot find each other");
    else if (leave_card() && (!roll || write_roll(place)) && read_roll(place, appointment))
        return true;
    else
        warn("the hosts did not meet in %s (see --meet-in and --wait%s)", folder,
             *place->first_host ? ", or set SINEW_SECRET to need no folder" : "");
    return false;
}

void meeting_clear_away(void)
{
    if (!folder) return;
    unlink(card);
    if (roll) unlink(roll), unlink(draft);
    rmdir(folder);
}

/* ---- Joining --------------------------------------------------------------------------------- */

static void agree_without_a_word(const struct place *place, struct appointment *appointment)
{
    *appointment = (struct appointment){.host = place->index, .hosts = place->total};
    snprintf(appointment->address, sizeof appointment->address, "%s:%d", place->first_host,
             FIRST_PORT + (int)(place->job % PORTS));
    snprintf(appointment->secret, sizeof appointment->secret, "%016" PRIx64 "%s", place->job,
             given_secret);
}

static void set_number(const char *name, long number)
{
    char text[32];
    snprintf(text, sizeof text, "%ld", number);
    sinew_config_set(config, name, text);
}

sinew_comm *meeting_join(const struct place *place)
{
    struct appointment appointment = {0};
    sinew_comm *hosts = NULL;
    if (!folder) agree_without_a_word(place, &appointment);
    if (!folder || meet_in_folder(place, &appointment)) {
        note("host %ld of %ld joins at %s", appointment.host, appointment.hosts,
             appointment.address);
        prefer_tcp();
        set_number("rank", appointment.host);
        set_number("size", appointment.hosts);
        set_number("join_timeout", options.wait_seconds);
        sinew_config_set(config, "join_address", appointment.address);
        sinew_config_set(config, "secret", appointment.secret);
        if (sinew_init(config, &hosts) != SINEW_OK)
            warnx("the hosts did not meet: %s", sinew_last_error());
    }
    meeting_clear_away();
    return hosts;
}
