#include "base/secret.h"

#include "base/descriptor.h"
#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { BLOCK_BYTES = 64 };

/* SHA-256, as FIPS 180-4 defines it. */
typedef struct sha256 {
    uint32_t state[8];
    uint8_t block[BLOCK_BYTES];
    uint64_t length;
} sha256;

static const sha256 sha256_start = {.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f,
                                              0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};

static uint32_t rotate(uint32_t value, int bits)
{
    return value >> bits | value << (32 - bits);
}

static void sha256_compress(sha256 *hash)
{
    static const uint32_t constants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
    uint32_t w[64] = {0}, v[8];
    for (int i = 0; i < BLOCK_BYTES; i++)
        w[i / 4] = w[i / 4] << 8 | hash->block[i];
    for (int i = 16; i < 64; i++)
        w[i] = w[i - 16] + (rotate(w[i - 15], 7) ^ rotate(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
               (rotate(w[i - 2], 17) ^ rotate(w[i - 2], 19) ^ w[i - 2] >> 10);
    memcpy(v, hash->state, sizeof v);
    for (int i = 0; i < 64; i++) {
        uint32_t first = v[7] + (rotate(v[4], 6) ^ rotate(v[4], 11) ^ rotate(v[4], 25)) +
                         ((v[4] & v[5]) ^ (~v[4] & v[6])) + constants[i] + w[i];
        uint32_t second = (rotate(v[0], 2) ^ rotate(v[0], 13) ^ rotate(v[0], 22)) +
                          ((v[0] & v[1]) ^ (v[0] & v[2]) ^ (v[1] & v[2]));
        memmove(v + 1, v, 7 * sizeof *v);
        v[4] += first;
        v[0] = first + second;
    }
    for (int i = 0; i < 8; i++)
        hash->state[i] += v[i];
}

static void sha256_add(sha256 *hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++) {
        hash->block[hash->length++ % BLOCK_BYTES] = ((const uint8_t *)data)[i];
        if (hash->length % BLOCK_BYTES == 0)
            sha256_compress(hash);
    }
}

static hk_digest sha256_of_pair(const void *head, size_t head_bytes, const void *tail, size_t tail_bytes)
{
    sha256 hash = sha256_start;
    sha256_add(&hash, head, head_bytes);
    sha256_add(&hash, tail, tail_bytes);
    uint64_t bits = hash.length * 8;
    sha256_add(&hash, &(uint8_t){0x80}, 1);
    while (hash.length % BLOCK_BYTES != BLOCK_BYTES - 8)
        sha256_add(&hash, &(uint8_t){0}, 1);
    for (int shift = 56; shift >= 0; shift -= 8)
        sha256_add(&hash, &(uint8_t){(uint8_t)(bits >> shift)}, 1);
    hk_digest digest;
    for (int i = 0; i < HK_DIGEST_BYTES; i++)
        digest.bytes[i] = (uint8_t)(hash.state[i / 4] >> (24 - i % 4 * 8));
    return digest;
}

hk_digest hk_hmac(const void *key, size_t key_bytes, const void *message, size_t message_bytes)
{
    uint8_t pad[BLOCK_BYTES] = {0};
    if (key_bytes > BLOCK_BYTES) {
        hk_digest shortened = sha256_of_pair(key, key_bytes, NULL, 0);
        memcpy(pad, &shortened, sizeof shortened);
    } else {
        memcpy(pad, key, key_bytes);
    }
    for (int i = 0; i < BLOCK_BYTES; i++)
        pad[i] ^= 0x36;
    hk_digest inner = sha256_of_pair(pad, sizeof pad, message, message_bytes);
    for (int i = 0; i < BLOCK_BYTES; i++)
        pad[i] ^= 0x36 ^ 0x5c;
    return sha256_of_pair(pad, sizeof pad, &inner, sizeof inner);
}

bool hk_digest_equal(const hk_digest *a, const hk_digest *b)
{
    volatile uint8_t difference = 0;
    for (int i = 0; i < HK_DIGEST_BYTES; i++)
        difference |= a->bytes[i] ^ b->bytes[i];
    return difference == 0;
}

static const char hexadecimal[] = "0123456789abcdef";

hk_token hk_token_from_digest(hk_digest digest)
{
    hk_token token = {{0}};
    for (int i = 0; i < HK_TOKEN_LETTERS; i++)
        token.text[i] = hexadecimal[digest.bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return token;
}

bool hk_token_valid(const char *text)
{
    return strnlen(text, HK_TOKEN_LETTERS + 1) == HK_TOKEN_LETTERS &&
           strspn(text, hexadecimal) == HK_TOKEN_LETTERS;
}

/* For sandboxes that forbid getrandom. */
static bool read_random_device(hk_digest *random)
{
    int device = hk_descriptor_keep(open("/dev/urandom", O_RDONLY | O_CLOEXEC));
    bool filled = device >= 0 && read(device, random, sizeof *random) == (ssize_t)sizeof *random;
    hk_descriptor_close(&device);
    return filled;
}

hocket_status hk_token_make(hk_token *token)
{
    hk_digest random;
    ssize_t got;
    while ((got = getrandom(&random, sizeof random, 0)) < 0 && errno == EINTR)
        continue;
    if (got != (ssize_t)sizeof random && !read_random_device(&random))
        return hk_fail_errno("cannot get random bytes");
    *token = hk_token_from_digest(random);
    return HOCKET_OK;
}
