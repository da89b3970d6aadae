#include "cli/option_table.h"

#include <ctype.h>

static struct listed_option listed(const struct argp *parser, const struct argp_option *own,
                                   const struct argp_option *real, const char *heading)
{
    return (struct listed_option){
        .name = own->name,
        .letter = own->key > 0 && own->key < 128 && isprint(own->key) ? (char)own->key : 0,
        .value = real->arg,
        .doc = real->doc ?: "",
        .heading = heading,
        .parser = parser->parser,
        .key = own->key ?: real->key,
        .is_value_optional = real->flags & OPTION_ARG_OPTIONAL,
        .is_hidden = (own->flags | real->flags) & OPTION_HIDDEN,
        .is_alias = own != real,
    };
}

static void add_parser(option_table *options, const struct argp *parser, const char *heading)
{
    const char *own_heading = heading;
    const struct argp_option *real = parser->options;
    for (const struct argp_option *own = real; own && (own->name || own->key || own->doc); own++) {
        real = own->flags & OPTION_ALIAS ? real : own;
        if (!own->name && !own->key)
            own_heading = own->doc;
        else if (!(real->flags & OPTION_DOC))
            vector_push(options, listed(parser, own, real, own_heading));
    }
    for (const struct argp_child *child = parser->children; child && child->argp; child++)
        add_parser(options, child->argp, child->header ?: heading);
}

void option_table_fill(option_table *options, const struct argp *parser)
{
    add_parser(options, parser, NULL);
}
