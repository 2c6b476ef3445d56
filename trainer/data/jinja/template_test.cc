// The expected texts are Jinja2's, with trim_blocks and lstrip_blocks.

#include "sconce/trainer/data/jinja/template.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace sconce::internal::jinja {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::string Render(const std::string& source) {
  return Template(source).Render(nlohmann::ordered_json::parse(R"({"messages": [
      {"role": "user", "content": " Hé {{ x }}\n"}, {"role": "assistant", "content": "a,b", "n": [1, 2.5, null]}]})"),
                                 absl::UnixEpoch());
}

std::string Repeated(const std::string& text, int count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

TEST(TemplateTest, RendersAsJinja2Does) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a\n  {% if true %}\n b\n  {%+ endif %}\n{# c #}\nd {{- 1 -}} \n e\n",
       "a\n b\n  d1e"},
      {"{% for m in messages if m.role != 'x' %}{{ loop.index }}{{ "
       "m['content'] | trim }}{{ ';' if not loop.last }}{% endfor %}",
       "1Hé {{ x }};2a,b"},
      {"{% set a = 1 %}{% set s = namespace(a=1) %}{% for i in range(5) %}{% "
       "set a = i %}{% set s.a = s.a + i %}{% if i == 2 %}{% break %}{% endif "
       "%}{% endfor %}{{ a }} {{ s.a }}",
       "1 4"},
      {"{{ messages[1] | tojson }} {{ messages[-1].n }} {{ {'a': {}} | "
       "tojson(indent=1) }}",
       R"({"role": "assistant", "content": "a,b", "n": [1, 2.5, null]} [1, 2.5, None] {)"
       "\n \"a\": {}\n}"},
      {"{{ messages[0].content[1:3] }}{{ 'abc'[::-1] }}{{ 'é' | length }}{{ -7 "
       "// 2 }}{{ -7 % 3 }}{{ 1 + 2 * 3 ~ '' if false else 7 / 2 }}",
       "Hécba1-423.5"},
      {"{{ messages | selectattr('role', 'equalto', 'user') | "
       "map(attribute='role') | join(',') | upper }}{{ "
       "messages[1].content.split(',')[-1] }}",
       "USERb"},
      {"{% macro f(a, b=2) %}{{ a + b }}{% endmacro %}{% set t %}{{ f(1) }}{{ "
       "f(1, b=5) }}{% endset %}{{ t * 2 }}",
       "3636"},
      {"{{ x is defined }}{{ x | default('d') }}{{ none is none }}{{ 'a' not "
       "in 'b' }}{{ '' or 'e' }}{{ strftime_now('%d %b %Y') }}",
       "FalsedTrueTruee01 Jan 1970"},
      {"{% for k, v in {'a': 1}.items() %}{{ k }}{{ v }}{% endfor %}{% for i "
       "in [] %}{% else %}none{% endfor %}",
       "a1none"},
      {"{{ 1 < 2 < 2 }}{{ 3 > 2 > 1 }}{{ {'b': 1, 'A': 2} | dictsort | "
       "map('first') | join }}{{ '2.5' | int }}{{ 2 | float }}{{ "
       "messages.0.role }}{{ 0 is sameas false }}",
       "FalseTrueAb22.0userFalse"}};
  for (const auto& [source, text] : cases)
    EXPECT_EQ(Render(source), text) << source;
}

TEST(TemplateTest, RefusesByNameAndPastItsLimits) {
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"\n{% include 'x' %}", "line 2: the tag include"},
      {"{{ 1 | novel }}", "the filter novel"},
      {"{{ raise_exception('roles must alternate') }}", "roles must alternate"},
      {"{{ x.y }}", "undefined"},
      {"{% if true %}", "ends within a block"},
      {"{{ " + Repeated("(", 200) + Repeated(")", 200) + " }}", "limit of 100"},
      {Repeated("{% if 1 %}", 200), "limit of 100"},
      {"{{ 1" + Repeated("|trim", 200) + " }}", "limit of 100"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "16 deep"},
      {"{{ 'a' * 100000000 }}", "64 MiB"},
      {"{% for i in range(9999) %}{% for j in range(9999) %}{% endfor %}{% "
       "endfor %}",
       "a million steps"},
      {"{% set s = namespace(a=[]) %}{% for i in range(200) %}{% set s.a = "
       "[s.a] %}{% endfor %}",
       "limit of 100"},
      {std::string(300'000, 'a'), "256 KiB"}};
  for (const auto& one : cases)
    EXPECT_THAT([&] { Render(one.first); },
                ThrowsMessage<std::runtime_error>(HasSubstr(one.second)));
}

}  // namespace
}  // namespace sconce::internal::jinja
