"""The outline colors of objects."""

Color = tuple[int, int, int]

OUTLINE_COLOR: Color = (0, 255, 0)
CELL_OUTLINE_COLOR: Color = (150, 110, 200)
# The first three contrast with pink and purple, also under color blindness.
CLASS_COLORS: tuple[Color, ...] = (
    *((255, 70, 0), (255, 240, 0), (0, 215, 255), (0, 200, 60), (0, 0, 0), (255, 255, 255)),
    *((0, 60, 255), (255, 0, 255), (150, 90, 0), (170, 255, 170), (255, 170, 0), (0, 120, 120)),
    *((130, 130, 130), (120, 0, 0), (130, 130, 0), (180, 180, 255)),
)
_NEGATIVE_COLOR = {"Negative": (0, 150, 255)}
GRADE_COLORS_BY_THRESHOLD_COUNT: dict[int, dict[str, Color]] = {
    1: _NEGATIVE_COLOR | {"Positive": (255, 30, 30)},
    3: _NEGATIVE_COLOR | {"1+": (255, 230, 0), "2+": (255, 140, 0), "3+": (255, 30, 30)},
}
