/* Finds and loads the plug-ins, which lie in the folder `hocket` beside this library. */
#ifndef HK_PLUGINS_H
#define HK_PLUGINS_H

#include <hocket_plugin.h>

typedef struct hk_plugin {
    hocket_plugin table;
    char backend[16];
    char description[128]; /* of the vendor's library */
} hk_plugin;

/* The first plug-in of this back end that can serve this process. Otherwise UNSUPPORTED, with each one's
 * reason. */
hocket_status hk_plugins_find(const char *backend, const hk_plugin **found);
/* Reads one file's table, and touches no vendor's library. */
hocket_status hk_plugins_load(const char *path, hocket_plugin *table);

#endif
