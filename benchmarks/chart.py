"""A bar chart as SVG."""

_WIDTH, _LABELS, _BAR = 420, 130, 30


def bars(title: str, rates: dict[str, float]) -> str:
    parts = [f'<text x="12" y="24" font-weight="600">{title}</text>']
    for at, (name, rate) in enumerate(sorted(rates.items(), key=lambda each: -each[1])):
        top, width = 40 + at * _BAR, _WIDTH * rate / max(rates.values())
        colour = "#2563eb" if name == "dynamodb-bulk" else "#9ca3af"
        parts += [
            f'<text x="{_LABELS - 8}" y="{top + 16}" text-anchor="end">{name}</text>',
            f'<rect x="{_LABELS}" y="{top}" width="{width:.0f}" height="22" rx="3" fill="{colour}"/>',
            f'<text x="{_LABELS + width + 6:.0f}" y="{top + 16}">{round(rate, -3):,.0f}</text>',
        ]
    size = f'width="{_LABELS + _WIDTH + 90}" height="{48 + len(rates) * _BAR}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
