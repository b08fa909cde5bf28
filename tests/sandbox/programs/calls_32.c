/* Changes files by the calls of 32-bit x86, with no C library. Exits with the line of a call that went wrong. */

static int call(int number, int a, int b, int c, int d) {
    int result;
    __asm__ volatile("int $0x80" : "=a"(result) : "a"(number), "b"(a), "c"(b), "d"(c), "S"(d) : "memory");
    return result;
}

#define CALL(number, a, b, c, d) call(number, (int)(a), (int)(b), (int)(c), (int)(d))
#define EXPECT(result, ...) if (CALL(__VA_ARGS__) != (result)) call(EXIT, __LINE__, 0, 0, 0)

enum {
    EXIT = 1, WRITE = 4, CREAT = 8, UNLINK = 10, UTIME = 30, RENAME = 38, MKDIR = 39, TRUNCATE = 92,
    SOCKETCALL = 102, CHOWN = 182, TRUNCATE64 = 193, CHOWN32 = 212, UTIMES = 271, UTIMENSAT = 320,
    UTIMENSAT_TIME64 = 412, HERE = -100, EINVAL = 22, EROFS = 30
};

static int seconds[] = {1, 2}, parts[] = {1, 2, 3, 4}, padded[] = {1, 0, 2, -1, 3, 0, 5, -1};
static int unix_stream[] = {1, 1, 0}, binding[3];

void _start(void) {
    int file = CALL(CREAT, "made", 0644, 0, 0);
    EXPECT(5, WRITE, file, "hello", 5, 0);
    EXPECT(0, MKDIR, "folder", 0755, 0, 0);
    EXPECT(0, RENAME, "made", "folder/moved", 0, 0);
    EXPECT(0, UNLINK, "removed", 0, 0, 0);
    EXPECT(-EINVAL, TRUNCATE, "utime", -1, 0, 0);
    EXPECT(0, TRUNCATE, "utime", 2, 0, 0);
    EXPECT(0, TRUNCATE64, "utimes", 3, 0, 0);
    EXPECT(0, CHOWN, "utime", 0xFFFF, 0xFFFF, 0);
    EXPECT(0, CHOWN32, "utime", -1, -1, 0);
    EXPECT(0, UTIME, "utime", seconds, 0, 0);
    EXPECT(0, UTIMES, "utimes", parts, 0, 0);
    EXPECT(0, UTIMENSAT, HERE, "utimensat", parts, 0);
    EXPECT(0, UTIMENSAT_TIME64, HERE, "time64", padded, 0);
    binding[0] = CALL(SOCKETCALL, 1, unix_stream, 0, 0);
    binding[1] = (int)"\1\0socket";
    binding[2] = 9;
    EXPECT(0, SOCKETCALL, 2, binding, 0, 0);
    EXPECT(-EROFS, CREAT, ".envrc", 0644, 0, 0);
    call(EXIT, 0, 0, 0, 0);
}
