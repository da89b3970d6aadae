// Work for a compiler: std::regex instantiates thousands of templates.
#include <regex>
#include <string>

bool is_assignment(const std::string &line)
{
    return std::regex_match(line, std::regex("[a-z]+ = [0-9]+"));
}
