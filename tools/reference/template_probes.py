"""Record what transformers makes of small templates, one Jinja behaviour each.

python tools/reference/template_probes.py > chat_templates/testdata/probes.json
"""

import json
from typing import Any

from transformers.utils.chat_template_utils import render_jinja_template

CONTEXT: dict[str, Any] = {
    "messages": [{"role": "user", "content": "Hi"}],
    "numbers": [1, 2, 3],
    "object": {"z": 2.0, "a": [1e-7, 1e21, 2**64 - 1, None], "<\u00e9>": "'\u2028\x01"},
}

PROBES = {
    "trim_blocks": "{% if true %}\na\n{% endif %}\nb",
    "lstrip_blocks": "a\n  {% if true %}\n  {% if true %}b {% endif %}{% endif %}",
    "expressions are not trimmed": "  {{ 1 }}\n  {{ 2 }}",
    "minus trims only adjacent text": "a {{ 1 }}{%- if true -%}{{ 2 }} b{% endif %}",
    "plus keeps white space": "  {%+ if true +%}\na{% endif %}",
    "comments": "a\n  {# it's #}\nb {#- c -#} d{##}e",
    "one final newline is dropped": "a\n\n",
    "line ends are normalized": "a\r\nb{% if true %}\r\nc{% endif %}",
    "raw": "{% raw %}{{ 'a' }} {% if %}{% endraw %}b",
    "string escapes": r"""{{ 'a\n\r\t\\\'"\u00e9\x41\d' "b\"" }}""",
    "newline in a string": "{{ 'a\nb' }}",
    "tags in a string": "{{ '}} %} | tojson' }}",
    "nested braces": "{{ {'a': {'b': 1}}|tojson }}",
    "scalars print as in Python": "{{ none }} {{ true }} {{ 2.0 }} {{ object.a[2] }}",
    "string filter": "{{ none|string }} {{ object.a[0]|string }}",
    "undefined prints nothing": "[{{ missing }}{{ missing|trim }}]",
    "false values print": "{{ 0 }} {{ false }} {{ 1 if false }}",
    "trim": r"[{{ '\x1c\u3000 a \u200b\x85'|trim }}]",
    "strip": r"[{{ '\u3000a '.lstrip() }}|{{ 'xax'.rstrip('x') }}|{{ ' a '.strip() }}]",
    "tojson": "{{ object|tojson }}",
    "tojson indent": "{{ object|tojson(indent=2) }}",
    "tojson options": "{{ object|tojson(ensure_ascii=true, sort_keys=true) }}",
    "tojson separators": "{{ object|tojson(separators=(',', ':')) }}",
    "set is local to a pass": (
        "{% set x = 0 %}{% for n in numbers %}{{ x }}{% set x = n %}{{ x }}"
        "{% endfor %}{{ x }}"
    ),
    "set in nested loops": (
        "{% for a in numbers %}{% set x = a %}{% for b in numbers %}{{ x }}"
        "{% if b == 2 %}{% set x = 9 %}{% endif %}{% endfor %}{% endfor %}"
    ),
    "set shadows the loop variable": (
        "{% for n in numbers %}{% set n = n * 2 %}{{ n }}{% endfor %}"
    ),
    "namespace": (
        "{% set ns = namespace(sum=0) %}"
        "{% for n in numbers %}{% set ns.sum = ns.sum + n %}{% endfor %}{{ ns.sum }}"
    ),
    "block set": "{% set x %}a{{ 1 }}{% endset %}{{ x|length }}",
    "loop controls": (
        "{% for n in range(9) if n != 1 %}{% if n == 2 %}{% continue %}"
        "{% elif n == 4 %}{% break %}{% endif %}{{ n }}{% endfor %}"
    ),
    "loop else": "{% for n in range(3, 0) %}a{% else %}b{% endfor %}",
    "pairs keep order": "{% for k, v in object.items() %}{{ k }},{% endfor %}",
    "slices": "{{ numbers[::-1] }} {{ numbers[-1] }} {{ range(5, 0, -2)|list }}",
    "a string is a sequence": "{{ 'a' is sequence }} {{ 1 is not sequence }}",
    "recursive macro": (
        "{% macro down(n, by=1) %}{{ n }}{% if n > 0 %}{{ down(n - by) }}{% endif %}"
        "{% endmacro %}{{ down(3) }}"
    ),
    "call block": (
        "{% macro box() %}[{{ caller() }}]{% endmacro %}{% call box() %}a{% endcall %}"
    ),
    "filter block": "{% filter upper %}a{% endfilter %}",
    "generation block": "{% generation %}a{% endgeneration %}",
    "subscripts and plus": (
        "{% for m in messages %}{{ m['role'] + '\n' + m['content'] }}{% endfor %}"
    ),
    "precedence": "{{ 1 + 2 * 3 }} {{ 2 * 3 ~ 4 }} {{ -3|abs }} {{ not 1 == 2 and 0 }}",
    "tests bind tightly": "{{ 'a' ~ 1 is number }} {{ 1 + 1 is odd }}",
    "test without brackets": "{{ 2 is in numbers }} {{ false is sameas false }}",
    "conditions chain": "{{ 1 if false else 2 if false else 3 }}",
    "slices beyond the ends": (
        "{{ numbers[-9:9] }} {{ numbers[9:-9:-2] }} {{ numbers[none:2] }}"
        " {{ 'a\u00e9b'[1:] }} {{ numbers[2:1] }} {{ numbers[::9] }}"
    ),
    "number as attribute": "{{ numbers.1 }}",
    "format": "{{ '{} {} {{}}'.format('{1}', 2.0) }} {{ '{1}{a}'.format(1, 2, a=3) }}",
    "items beside a key": "{% for k, v in {'items': 1}.items() %}{{ k }}{% endfor %}",
    "method as a value": "{{ object.items is defined }} {{ 'a'.upper is callable }}",
    "defaults": (
        "{% macro f(a, b=[1, 2]|length, c=a) %}{{ a }}{{ b }}{{ c }}{% endmacro %}"
        "{{ f(1) }} {{ f(1, missing, c=3) }}"
    ),
    "filter block with arguments": (
        "{% filter replace('a', 'b')|upper %}ca{% endfilter %}"
    ),
    "call block with arguments": (
        "{% macro two(n) %}{{ caller(n * 2) }}{% endmacro %}"
        "{% call(x) two(2) %}{{ x }}{% endcall %}"
    ),
    "globals": (
        "{% set j = joiner('-') %}{% set c = cycler(1, 2) %}"
        "{% for n in numbers %}{{ j() }}{{ c.next() }}{{ loop.cycle('a', 'b') }}"
        "{% endfor %}{{ dict(a=1).a }}"
    ),
    "filters with arguments": (
        "{{ messages|selectattr('role', 'eq', 'user')|map(attribute='content')|join }}"
        " {{ 'a b'.split(' ')|join('+') }} {{ 'a\\nb'|indent(2) }} {{ 'ab' * 2 }}"
    ),
}


def render(source: str) -> str:
    """Render a template with the environment that transformers uses for chats."""
    variables = dict(CONTEXT)
    conversations = [variables.pop("messages")]
    # The result is a pair whose first item holds one text for each conversation.
    return render_jinja_template(conversations, chat_template=source, **variables)[0][0]


def main() -> None:
    """Print the context, and each probe with its rendering."""
    probes = [
        {"name": name, "source": source, "text": render(source)}
        for name, source in PROBES.items()
    ]
    print(json.dumps({"context": CONTEXT, "probes": probes}, indent=1))


if __name__ == "__main__":
    main()
