#include "base/redact.h"

#include <stdlib.h>
#include <string.h>

/* A shorter secret turns up in other values by chance, and hiding those would give it away. */
enum { SHORTEST_SECRET = 4 };
enum { MOST_SHOWN = 200 };

static const char spaces[] = " \t\r\n\v\f";
static const char digits[] = "0123456789";

static size_t trim(const char **value)
{
    *value += strspn(*value, spaces);
    size_t length = strlen(*value);
    while (length && strchr(spaces, (*value)[length - 1]))
        length--;
    return length;
}

bool hk_holds_secret(const char *value)
{
    const char *secret = getenv("HOCKET_SECRET");
    size_t length = secret ? trim(&secret) : 0;
    return strcasestr(value, "SECRET=") ||
           (length >= SHORTEST_SECRET && memmem(value, strlen(value), secret, length));
}

static void add_some(hk_text *text, const char *from, const char *end)
{
    bool cut = end - from > MOST_SHOWN;
    hk_text_add(text, "%.*s%s", cut ? MOST_SHOWN : (int)(end - from), from, cut ? "..." : "");
}

/* Past host:port/path, where clients of Redis take a password. A port that is no number may be one too. */
static const char *end_of_plain_address(const char *host, const char *end)
{
    static const char separators[] = "?#;,= ";
    const char *at = host + (*host == '[' ? strspn(host, "[]:.0123456789abcdefABCDEF") : 0);
    const char *stop = host + strcspn(host, separators);
    at += strcspn(at, ":/");
    if (at < stop && *at == ':') {
        const char *after = at + 1 + strspn(at + 1, digits);
        if (at == host || (after < stop && after < end && *after != '/'))
            return at + 1;
    }
    return stop < end ? stop + 1 : end;
}

static bool add_address(hk_text *text, const char *value, const char *end)
{
    size_t scheme = strspn(value, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz+");
    const char *rest = strncmp(value + scheme, "://", 3) == 0 ? value + scheme + 3 : value;
    const char *at_sign = strrchr(rest, '@'), *host = at_sign ? at_sign + 1 : rest;
    add_some(text, value, rest);
    /* That '@' may be inside a password=..., whose tail would then pass for the host. */
    if (at_sign && memchr(rest, '=', (size_t)(at_sign - rest))) {
        hk_text_add(text, HK_REDACTED);
        return true;
    }
    const char *shown_end = end_of_plain_address(host, end);
    hk_text_add(text, "%s", at_sign ? HK_REDACTED "@" : "");
    add_some(text, host, shown_end);
    hk_text_add(text, "%s", shown_end < end ? HK_REDACTED : "");
    return at_sign || shown_end < end;
}

bool hk_text_add_redacted(hk_text *text, const char *name, const char *value)
{
    size_t length = trim(&value);
    if (strcmp(name, "HOCKET_SECRET") == 0 || hk_holds_secret(value)) {
        hk_text_add(text, HK_REDACTED);
        return true;
    }
    bool is_folder = strncasecmp(value, "file://", strlen("file://")) == 0;
    if (!is_folder && (strcmp(name, "HOCKET_STORE") == 0 || strstr(value, "://")))
        return add_address(text, value, value + length);
    add_some(text, value, value + length);
    return false;
}
