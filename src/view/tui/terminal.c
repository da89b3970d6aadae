#include "view/tui/terminal.h"

#include "base/text.h"

#include <curses.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <term.h>
#include <termios.h>
#include <wchar.h>

enum { STYLE_COUNT = STYLE_BOX + BOX_SHADES, OWN_COLOR = -1, ESCAPE_WAIT_MS = 40 };

static const int fatal_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGFPE, SIGSEGV,
                                    SIGPIPE, SIGALRM, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};

/* Global, as signal handlers and ncurses's own state are. */
static struct {
    SCREEN *screen;
    FILE *input, *output;
    int output_fd;
    struct termios modes;
    char farewell[256];
    struct sigaction earlier[NSIG];
    attr_t styles[STYLE_COUNT];
    bool is_colored, is_unicode;
} tty;

bool terminal_is_usable(void)
{
    int problem;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) ||
        setupterm(NULL, STDOUT_FILENO, &problem) != OK)
        return false;
    bool can_move = cursor_address;
    del_curterm(cur_term);
    return can_move;
}

static void restore(void)
{
    if (!tty.screen)
        return;
    (void)!write(tty.output_fd, tty.farewell, strlen(tty.farewell));
    tcsetattr(tty.output_fd, TCSANOW, &tty.modes);
}

static void restore_and_pass_on(int signal_number)
{
    restore();
    sigaction(signal_number, &tty.earlier[signal_number], NULL);
    raise(signal_number);
}

static void catch_signals(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++) {
        int number = fatal_signals[i];
        if (tty.earlier[number].sa_handler != SIG_IGN)
            sigaction(number, &(struct sigaction){.sa_handler = restore_and_pass_on}, NULL);
    }
}

static void choose_styles(void)
{
    static const struct {
        attr_t plain, colored;
        short ink, paper;             /* of 256 colours */
        short basic_ink, basic_paper; /* of 8 */
    } looks[STYLE_COUNT] = {
        [STYLE_PLAIN] = {0, 0, OWN_COLOR, OWN_COLOR, OWN_COLOR, OWN_COLOR},
        [STYLE_FAINT] = {0, 0, 244, OWN_COLOR, OWN_COLOR, OWN_COLOR},
        [STYLE_STRONG] = {A_BOLD, A_BOLD, OWN_COLOR, OWN_COLOR, OWN_COLOR, OWN_COLOR},
        [STYLE_ACCENT] = {A_BOLD, A_BOLD, 32, OWN_COLOR, COLOR_CYAN, OWN_COLOR},
        [STYLE_HOT] = {A_BOLD, A_BOLD, 203, OWN_COLOR, COLOR_RED, OWN_COLOR},
        [STYLE_WARM] = {0, 0, 172, OWN_COLOR, COLOR_YELLOW, OWN_COLOR},
        [STYLE_KERNEL] = {0, 0, 68, OWN_COLOR, COLOR_BLUE, OWN_COLOR},
        [STYLE_INLINED] = {0, 0, 71, OWN_COLOR, COLOR_GREEN, OWN_COLOR},
        [STYLE_BAR] = {A_REVERSE, 0, 253, 238, COLOR_BLACK, COLOR_WHITE},
        [STYLE_SELECTED] = {A_REVERSE, A_BOLD, 231, 25, COLOR_WHITE, COLOR_BLUE},
        [STYLE_MATCH] = {A_UNDERLINE | A_BOLD, 0, 16, 213, COLOR_BLACK, COLOR_MAGENTA},
        [STYLE_KERNEL_BOX] = {0, 0, 16, 110, COLOR_BLACK, COLOR_CYAN},
        [STYLE_INLINED_BOX] = {0, 0, 16, 150, COLOR_BLACK, COLOR_GREEN},
        [STYLE_BOX] = {0, 0, 16, 209, COLOR_BLACK, COLOR_YELLOW},
        {0, 0, 16, 215, COLOR_BLACK, COLOR_YELLOW},
        {0, 0, 16, 221, COLOR_BLACK, COLOR_YELLOW},
        {0, 0, 16, 214, COLOR_BLACK, COLOR_YELLOW},
        {0, 0, 16, 216, COLOR_BLACK, COLOR_YELLOW},
    };
    const char *refusal = getenv("NO_COLOR");
    tty.is_colored =
        !(refusal && *refusal) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (int i = 0; i < STYLE_COUNT; i++) {
        if (tty.is_colored)
            init_pair((short)(i + 1), COLORS >= 256 ? looks[i].ink : looks[i].basic_ink,
                      COLORS >= 256 ? looks[i].paper : looks[i].basic_paper);
        tty.styles[i] = tty.is_colored ? looks[i].colored | COLOR_PAIR(i + 1) : looks[i].plain;
    }
}

/* Sonde's own locale is always UTF-8, so only the environment tells the user's. */
static bool user_has_unicode(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        const char *locale = getenv(variables[i]);
        if (locale && *locale)
            return strcasestr(locale, "UTF-8") || strcasestr(locale, "utf8");
    }
    return false;
}

static void close_streams(void)
{
    fclose(tty.input);
    fclose(tty.output);
}

/* To ncurses 6.5 an exported LINES or COLUMNS holds the size fixed, whatever use_tioctl() says. */
static bool take_true_size(void)
{
    struct winsize size;
    return ioctl(tty.output_fd, TIOCGWINSZ, &size) == 0 &&
           is_term_resized(size.ws_row, size.ws_col) &&
           resize_term(size.ws_row, size.ws_col) == OK && clearok(curscr, true) == OK;
}

struct error *terminal_open(int input, int output)
{
    if (tcgetattr(output, &tty.modes) != 0)
        return error_errno("the terminal");
    tty.output_fd = output;
    tty.input = checked(fdopen(fcntl(input, F_DUPFD_CLOEXEC, 0), "r"));
    tty.output = checked(fdopen(fcntl(output, F_DUPFD_CLOEXEC, 0), "w"));
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        sigaction(fatal_signals[i], NULL, &tty.earlier[fatal_signals[i]]);
    catch_signals();
    tty.screen = newterm(NULL, tty.output, tty.input);
    if (!tty.screen) {
        close_streams();
        return error_new(ERROR_UNSUPPORTED,
                         "this terminal cannot show a full screen; --stdio prints text");
    }
    snprintf(tty.farewell, sizeof(tty.farewell), "\033[0m%s%s%s", keypad_local ?: "",
             cursor_normal ?: "", exit_ca_mode ?: "\r\n");
    atexit(restore);
    take_true_size();
    before_exit_at_once = restore;
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_WAIT_MS);
    curs_set(0);
    choose_styles();
    tty.is_unicode = user_has_unicode();
    return NULL;
}

void terminal_close(void)
{
    endwin();
    delscreen(TAKE(tty.screen));
    close_streams();
    for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
        sigaction(fatal_signals[i], &tty.earlier[fatal_signals[i]], NULL);
}

int terminal_height(void)
{
    return LINES;
}

int terminal_width(void)
{
    return COLS;
}

bool terminal_has_colors(void)
{
    return tty.is_colored;
}

const char *terminal_glyph(const char *unicode, const char *ascii)
{
    return tty.is_unicode ? unicode : ascii;
}

void terminal_blank(void)
{
    erase();
}

int terminal_put(int row, int column, int width, enum style style, const char *text)
{
    if (column < 0 || move(row, column) == ERR)
        return column;
    int end = column + MIN(width, COLS - column);
    attrset(tty.styles[style]);
    mbstate_t state = {0};
    for (size_t left = strlen(text); left;) {
        wchar_t character;
        size_t size = mbrtowc(&character, text, left, &state);
        if (size > left)
            break;
        character = wcwidth(character) < 0 ? L'?' : character;
        if (column + wcwidth(character) > end)
            break;
        addnwstr(&character, 1);
        column += wcwidth(character);
        text += size;
        left -= size;
    }
    return column;
}

void terminal_fill(int row, int column, int width, enum style style, const char *glyph)
{
    for (int i = 0; i < width; i++)
        terminal_put(row, column + i, 1, style, glyph);
}

void terminal_restyle_row(int row, enum style style)
{
    mvchgat(row, 0, -1, tty.styles[style] & ~A_COLOR, (short)PAIR_NUMBER(tty.styles[style]), NULL);
}

void terminal_show(void)
{
    refresh();
}

static int next_key(void)
{
    static const int special[][2] = {
        {KEY_UP, PRESS_UP},
        {KEY_DOWN, PRESS_DOWN},
        {KEY_LEFT, PRESS_LEFT},
        {KEY_RIGHT, PRESS_RIGHT},
        {KEY_PPAGE, PRESS_PAGE_UP},
        {KEY_NPAGE, PRESS_PAGE_DOWN},
        {KEY_HOME, PRESS_HOME},
        {KEY_END, PRESS_END},
        {KEY_BTAB, PRESS_BACK_TAB},
        {KEY_ENTER, PRESS_ENTER},
        {KEY_BACKSPACE, PRESS_BACKSPACE},
        {KEY_RESIZE, PRESS_RESIZE},
    };
    wint_t key;
    int kind = get_wch(&key);
    if (take_true_size() && kind == ERR)
        return PRESS_RESIZE;
    if (kind == OK && key == CTRL('L'))
        clearok(curscr, true);
    if (kind == OK)
        return key == '\b' ? PRESS_BACKSPACE : (int)key;
    for (size_t i = 0; kind == KEY_CODE_YES && i < ARRAY_SIZE(special); i++)
        if (special[i][0] == (int)key)
            return special[i][1];
    return PRESS_NONE;
}

int terminal_read_key(int timeout_ms)
{
    int key = next_key();
    if (key != PRESS_NONE)
        return key;
    struct pollfd input = {fileno(tty.input), POLLIN, 0};
    poll(&input, 1, timeout_ms);
    return input.revents & (POLLHUP | POLLERR | POLLNVAL) ? PRESS_HANG_UP : next_key();
}
