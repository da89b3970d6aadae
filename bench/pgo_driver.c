/* Runs Duktape, a JavaScript interpreter, on a fixed script: a real program with many branches. */
#include <duktape.h>
#include <stdio.h>
#include <stdlib.h>

static const char script[] =
    "function tree(d) { return d ? {l: tree(d - 1), r: tree(d - 1), v: 'n' + d} : null; }"
    "function size(t) { return t ? 1 + size(t.l) + size(t.r) + t.v.length : 0; }"
    "function sieve(n) { var f = [], c = 0, i, j;"
    "  for (i = 2; i < n; i++) if (!f[i]) for (c++, j = i + i; j < n; j += i) f[j] = true;"
    "  return c; }"
    "function words(n) { var w = [], s = 1, i;"
    "  for (i = 0; i < n; i++) w.push((s = s * 16807 % 2147483647).toString(36));"
    "  return w.sort().join(' ').replace(/[aeiou]+/g, '-').split(' ').length; }"
    "(function (rounds) { var sum = 0;"
    "  while (rounds--)"
    "    sum += size(JSON.parse(JSON.stringify(tree(9)))) + sieve(6000) + words(300);"
    "  return sum; })";

int main(int argc, char **argv)
{
    duk_context *context = duk_create_heap_default();
    duk_eval_string(context, script);
    duk_push_int(context, argc > 1 ? (int)strtol(argv[1], NULL, 10) : 1);
    duk_call(context, 1);
    puts(duk_to_string(context, -1));
    duk_destroy_heap(context);
    return 0;
}
