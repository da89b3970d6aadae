/*
 * LLVM's compiled demangler has no limits, so a crafted name would exhaust the stack or the memory.
 * Its parser is a template in a header, and this instance of it has limits.
 */
#include "object/symbols/llvm_demangle.h"

#include <cstddef>
#include <llvm/Demangle/ItaniumDemangle.h>
#include <pthread.h>

using namespace llvm::itanium_demangle;

/* The number that tells local entities of one name apart, and is not shown: "_1" or "__12_". */
const char *llvm::itanium_demangle::parse_discriminator(const char *first, const char *last)
{
    std::string_view text(first, last - first);
    size_t underscores = std::min(text.find_first_not_of('_'), text.size());
    size_t end = std::min(text.find_first_not_of("0123456789", underscores), text.size());
    if (underscores == 1 && end > 1)
        return first + 2;
    if (underscores == 2 && end < text.size() && text[end] == '_')
        return first + end + 1;
    return underscores == 0 && end == text.size() ? last : first;
}

namespace
{

constexpr size_t MAX_SYMBOL_LENGTH = 64 << 10, MAX_PRINTING_COST = 4 << 20;
/* Each letter can be a level of recursion. The size of a level allows for the sanitizers. */
constexpr size_t STACK_PER_LETTER = 4 << 10, MAX_LENGTH_ON_OWN_STACK = 512;

/* The interface is the parser's. */
class Allocator
{
    struct alignas(std::max_align_t) Block {
        Block *earlier;
    } *latest = nullptr;

    void *allocate(size_t size)
    {
        void *memory = malloc(sizeof(Block) + size);
        if (!memory)
            abort();
        latest = new (memory) Block{latest};
        return latest + 1;
    }

  public:
    ~Allocator()
    {
        while (latest)
            free(std::exchange(latest, latest->earlier));
    }

    template <class Kind, class... Parts> Kind *makeNode(Parts &&...parts)
    {
        return new (allocate(sizeof(Kind))) Kind(std::forward<Parts>(parts)...);
    }

    void *allocateNodeArray(size_t count)
    {
        return allocate(count * sizeof(Node *));
    }
};

/*
 * A concept may be given a parameter that has no argument yet, as in `template <same_as<T> U>`.
 * LLVM 19 gives up there. Later versions leave it as "T" or "T0", and so does this.
 */
struct Parser : AbstractManglingParser<Parser, Allocator> {
    using AbstractManglingParser::AbstractManglingParser;
    bool is_in_concept = false;

    bool is_at(std::string_view text)
    {
        return std::string_view(First, Last - First).rfind(text, 0) == 0;
    }

    Node *parseTemplateParamDecl(TemplateParamList *parameters)
    {
        ScopedOverride<bool> scope(is_in_concept, is_in_concept || is_at("Tk") || is_at("TpTk"));
        return AbstractManglingParser::parseTemplateParamDecl(parameters);
    }

    Node *parseTemplateParam()
    {
        if (!is_in_concept)
            return AbstractManglingParser::parseTemplateParam();
        const char *start = First;
        if (consumeIf("TL") ? parseNumber().empty() || !consumeIf('_') : !consumeIf('T'))
            return nullptr;
        parseNumber();
        std::string_view name(start, First - start);
        return consumeIf('_') ? make<NameType>(name) : nullptr;
    }
};

/* Nodes are shared, so a short symbol can stand for a huge tree. This walks it as printing would.
 */
struct PrintingCost {
    size_t depth_left, cost = 0, widest_pack = 1;

    void add(const Node *node)
    {
        if (!node || cost > MAX_PRINTING_COST)
            return;
        if (!depth_left) {
            cost += MAX_PRINTING_COST + 1;
            return;
        }
        cost++;
        depth_left--;
        node->visit([this](auto *exact) { add_parts(exact); });
        depth_left++;
    }

    void add(NodeArray nodes)
    {
        for (const Node *node : nodes)
            add(node);
    }

    void add(std::string_view text)
    {
        cost += text.size();
    }

    template <class Flag>
    std::enable_if_t<std::is_enum_v<Flag> || std::is_arithmetic_v<Flag>> add(Flag)
    {
    }

    void add_parts(const ForwardTemplateReference *reference)
    {
        add(reference->Ref);
    }

    void add_parts(const ParameterPack *pack)
    {
        pack->match([this](NodeArray members) {
            widest_pack = std::max(widest_pack, members.size());
            add(members);
        });
    }

    /* Inlined, the kinds would add up to one large frame under the sanitizers. */
    template <class Kind> [[gnu::noinline]] void add_parts(const Kind *node)
    {
        constexpr bool expands_pack = std::is_same_v<Kind, ParameterPackExpansion> ||
                                      std::is_same_v<Kind, SizeofParamPackExpr> ||
                                      std::is_same_v<Kind, FoldExpr>;
        size_t cost_before = cost, outer_pack = std::exchange(widest_pack, 1);
        node->match([this](auto... parts) { (this->add(parts), ...); });
        if (expands_pack && cost <= MAX_PRINTING_COST)
            cost += (cost - cost_before) * (std::exchange(widest_pack, 1) - 1);
        widest_pack = std::max(widest_pack, outer_pack);
    }
};

struct Job {
    std::string_view symbol;
    bool with_parameters;
};

void *demangle(void *context)
{
    auto [symbol, with_parameters] = *static_cast<Job *>(context);
    Parser parser(symbol.data(), symbol.data() + symbol.size());
    const Node *tree = parser.parse(with_parameters);
    if (tree && tree->getKind() == Node::KFunctionEncoding)
        static_cast<const FunctionEncoding *>(tree)->match([&](const Node *, auto... rest) {
            tree = parser.make<FunctionEncoding>(nullptr, rest...);
        });
    /* Only a cycle makes a tree deeper than its symbol is long. */
    PrintingCost printing{symbol.size()};
    printing.add(tree);
    if (!tree || printing.cost > MAX_PRINTING_COST)
        return nullptr;
    OutputBuffer text;
    tree->print(text);
    text += '\0';
    return text.getBuffer();
}

void *demangle_on_large_stack(Job job)
{
    pthread_attr_t attributes;
    pthread_t thread;
    void *text = nullptr;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, job.symbol.size() * STACK_PER_LETTER);
    if (pthread_create(&thread, &attributes, demangle, &job) == 0)
        pthread_join(thread, &text);
    pthread_attr_destroy(&attributes);
    return text;
}

} // namespace

char *llvm_demangle(const char *symbol, bool with_parameters)
{
    Job job{symbol, with_parameters};
    if (strncmp(symbol, "_Z", 2) != 0 || job.symbol.size() > MAX_SYMBOL_LENGTH)
        return nullptr;
    bool is_short = job.symbol.size() <= MAX_LENGTH_ON_OWN_STACK;
    return static_cast<char *>(is_short ? demangle(&job) : demangle_on_large_stack(job));
}
