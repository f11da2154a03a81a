/* The command line of `hocket run`. */
#include "arguments.h"
#include "run/launch.h"
#include "run/placement.h"

#include <hocket.h>
#include <stdio.h>

enum { KEEP_GOING = FIRST_LONG_OPTION, KILL_AFTER, NO_BIND, PREFIX, SHOW_PLACEMENT };

static const struct option option_names[] = {{"ranks", required_argument, NULL, 'n'},
                                             {"keep-going", no_argument, NULL, KEEP_GOING},
                                             {"kill-after", required_argument, NULL, KILL_AFTER},
                                             {"no-bind", no_argument, NULL, NO_BIND},
                                             {"prefix", no_argument, NULL, PREFIX},
                                             {"show-placement", no_argument, NULL, SHOW_PLACEMENT},
                                             {"help", no_argument, NULL, 'h'},
                                             {NULL, 0, NULL, 0}};

static int run_main(int argc, char **argv)
{
    launch_options options = launch_defaults();
    bool show_placement = false;
    argument given = {.command = &run_command};
    while (next_argument(&given, argc, argv, "+:n:h", option_names)) {
        switch (given.code) {
        case 'n':
            if (!parse_integer(&given, 1, HOCKET_MAX_HOST_RANKS, &options.ranks))
                return EXIT_USAGE;
            break;
        case KILL_AFTER:
            if (!parse_seconds(&given, &options.kill_after))
                return EXIT_USAGE;
            break;
        case KEEP_GOING:
            options.keep_going = true;
            break;
        case NO_BIND:
            options.bind = false;
            break;
        case PREFIX:
            options.prefix = true;
            break;
        case SHOW_PLACEMENT:
            show_placement = true;
            break;
        case 'h':
            fputs(run_command.help, stdout);
            return EXIT_FINE;
        default:
            return EXIT_USAGE;
        }
    }
    if (options.ranks == 0) {
        usage_error(&run_command, "the number of ranks is missing: give -n N before the program");
        return EXIT_USAGE;
    }
    if (show_placement) {
        placement_print(options.ranks, options.bind);
        return EXIT_FINE;
    }
    if (optind == argc) {
        usage_error(&run_command, "the program to run is missing");
        return EXIT_USAGE;
    }
    options.program = argv[optind];
    options.argv = argv + optind;
    return launch(&options);
}

const command run_command = {
    .name = "run",
    .summary = "Start the ranks of a job on this host",
    .help = "Usage: hocket run -n N [OPTIONS] [--] PROGRAM [ARGUMENTS]\n"
            "\n"
            "Starts N copies of PROGRAM on this host, with HOCKET_RANK, HOCKET_SIZE and a new\n"
            "HOCKET_SECRET. Rank 0 gets the standard input. When a rank fails, the job ends, and\n"
            "the exit code is that rank's.\n"
            "\n"
            "  -n, --ranks N         how many ranks, from 1 to 256\n"
            "  --prefix              start each line of output with its rank\n"
            "  --keep-going          let the other ranks go on when one fails\n"
            "  --kill-after SECONDS  how long ranks have to end once signalled (default 3)\n"
            "  --no-bind             do not give each rank its own cores\n"
            "  --show-placement      print each rank's CPUs, and run nothing\n"
            "  -h, --help            print this help\n",
    .main = run_main,
};
