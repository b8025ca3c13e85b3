// MQTT 3.1.1 clients that each keep 20 readings in flight at QoS 1, on one thread.
//
//     mqtt_load PORT PASSWORD CLIENTS MESSAGES [subscribe]
//
// It ends when all are acknowledged and, with `subscribe`, have reached a subscriber at QoS 1 too. It prints the seconds
// that took, and the seconds that it was busy itself.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { IN_FLIGHT = 20, DEVICES = 10000, CONNACK = 2, PUBLISH = 3, PUBACK = 4, SUBACK = 9 };
static const char TOPIC[] = "weir/readings";

typedef unsigned char byte;
typedef struct {
    long sent, acknowledged;
    size_t held;
    byte incoming[1 << 16];
} Client;

static byte outgoing[1 << 17];

static void need(int holds, const char *what) {
    if (!holds) fprintf(stderr, "mqtt_load: %s\n", what), exit(1);
}

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static byte *number(byte *at, unsigned value) {
    *at++ = value >> 8, *at++ = value;
    return at;
}

static byte *text(byte *at, const char *value) {
    size_t length = strlen(value);
    return (byte *)memcpy(number(at, length), value, length) + length;
}

static byte *header(byte *at, byte first, size_t length) {
    for (*at++ = first; length > 127; length >>= 7) *at++ = length | 128;
    *at++ = length;
    return at;
}

static void digits(char *last, int count, long value) {
    for (; count--; value /= 10) *last-- = '0' + value % 10;
}

// Each device reports once a second, through one client.
static byte *reading(byte *at, long device, long second, unsigned id) {
    static char record[] = "{\"device_id\":\"urn:ngsi-ld:Device:00000\",\"observed_at\":\"2026-01-01T00:00:00Z\","
                           "\"value\":20.00,\"metric\":\"power\",\"unit\":\"KWT\",\"battery\":80,\"firmware\":\"v1.2.3\","
                           "\"site\":\"plant-01\"}";
    digits(record + 37, 5, device);
    digits(record + 67, 2, second / 3600), digits(record + 70, 2, second / 60 % 60), digits(record + 73, 2, second % 60);
    digits(record + 89, 2, device * 7 + second * second * 31 % 97);
    at = number(text(header(at, PUBLISH << 4 | 2, sizeof TOPIC + 3 + sizeof record - 1), TOPIC), id);
    return (byte *)memcpy(at, record, sizeof record - 1) + sizeof record - 1;
}

static void send_all(int socket, byte *end) {
    need(end == outgoing || write(socket, outgoing, end - outgoing) == end - outgoing, "cannot write");
}

static void await(int socket, int type, int length) {
    byte answer[8];
    need(recv(socket, answer, length, MSG_WAITALL) == length && answer[0] >> 4 == type, "no answer");
    need(answer[length - 1] == (type == SUBACK), "refused");
}

static int join(int port, const char *password, int index) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    int client = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    need(connect(client, (struct sockaddr *)&address, sizeof address) == 0, "cannot connect");
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    char id[16];
    sprintf(id, "load%d", index);
    byte *at = text(header(outgoing, 0x10, 16 + 2 * strlen(id) + strlen(password)), "MQTT");
    *at++ = 4, *at++ = 0xc2;
    send_all(client, text(text(text(number(at, 600), id), id), password));
    await(client, CONNACK, 4);
    return client;
}

// Counts the packets that have come whole, and acknowledges those that are messages.
static long take(int socket, Client *client) {
    ssize_t count = read(socket, client->incoming + client->held, sizeof client->incoming - client->held);
    need(count > 0, "the server closed a connection");
    byte *at = client->incoming, *end = at + client->held + count, *answers = outgoing;
    long packets = 0;
    while (end - at >= 4) {
        size_t start = at[1] & 128 ? 3 : 2, length = (at[1] & 127) + (start == 3 ? at[2] << 7 : 0);
        if (at + start + length > end) break;
        byte *id = at + start + 1 + sizeof TOPIC;
        need(at[0] == PUBACK << 4 || at[0] == (PUBLISH << 4 | 2), "a packet is not of QoS 1");
        if (at[0] >> 4 == PUBLISH) answers = number(header(answers, PUBACK << 4, 2), id[0] << 8 | id[1]);
        at += start + length, packets++;
    }
    memmove(client->incoming, at, client->held = end - at);
    send_all(socket, answers);
    client->acknowledged += packets;
    return packets;
}

int main(int count, char **arguments) {
    need(count >= 5, "usage: mqtt_load PORT PASSWORD CLIENTS MESSAGES [subscribe]");
    int publishers = atoi(arguments[3]), all = publishers + (count > 5), own_devices = DEVICES / publishers;
    long each = atol(arguments[4]) / publishers, awaited = each * publishers * (1 + (count > 5));
    Client *clients = calloc(all, sizeof *clients);
    struct pollfd *sockets = calloc(all, sizeof *sockets);
    for (int it = 0; it < all; it++) sockets[it] = (struct pollfd){join(atoi(arguments[1]), arguments[2], it), POLLIN, 0};
    if (all > publishers) {
        byte *at = text(number(header(outgoing, 0x82, 4 + sizeof TOPIC), 1), TOPIC);
        *at++ = 1;
        send_all(sockets[publishers].fd, at);
        await(sockets[publishers].fd, SUBACK, 5);
    }
    double start = seconds(CLOCK_MONOTONIC), busy = seconds(CLOCK_PROCESS_CPUTIME_ID);
    while (1) {
        for (int it = 0; it < all; it++) {
            Client *client = &clients[it];
            if (sockets[it].revents) awaited -= take(sockets[it].fd, client);
            byte *at = outgoing;
            for (; it < publishers && client->sent < each && client->sent - client->acknowledged < IN_FLIGHT; client->sent++) {
                at = reading(at, it * own_devices + client->sent % own_devices, client->sent / own_devices, client->sent % 65535 + 1);
            }
            send_all(sockets[it].fd, at);
        }
        if (awaited == 0) break;
        // Answers that come one at a time pile up meanwhile, and take fewer calls. A window lasts far longer.
        usleep(300);
        need(poll(sockets, all, 30000) > 0, "messages are missing");
    }
    printf("[%f, %f]\n", seconds(CLOCK_MONOTONIC) - start, seconds(CLOCK_PROCESS_CPUTIME_ID) - busy);
}
