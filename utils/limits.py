"""Input past these limits is refused at once. All are far above real use."""

MAX_RECORDING_HOURS = 12
MAX_LINE_CHARACTERS = 1_000_000
MAX_LANGUAGES = 500
