"""Column names, file names and codes of the recommendation task. See also `data.schema`."""

# Events and items.
USER = "user"
ITEM = "item"
RATING = "rating"
EVENT = "event"
QUERY = "query"
REVIEW = "review"
TITLE = "title"
CATEGORY = "category"
ASPECTS = "aspects"
CONTENT = (TITLE, CATEGORY, ASPECTS)
TARGET = "target"
POPULARITY = "popularity"
VECTOR = "vector"

# Recommendations.
RANK = "rank"
SCORE = "score"
SOURCE = "source"

# The train step's predictions.
SCORES = "scores"
TARGETS = "targets"
TARGET_TYPES = "target_types"
MEAN_ITEM_POPULARITY = "mean_item_popularity"
CANDIDATE_COUNT = "candidate_count"
CONSTANT = "constant"

# Names of both directories and columns.
ITEMS = "items"
USERS = "users"
WORDS = "words"

ITEM_TABLE_DIRECTORY = "item_table"
"""The sample's copy of `columns.items`. Its items have the first indices."""
ENCODER_DIRECTORY = "encoder"
"""The copy of the encoder within the encoded data, which the train step reads."""
CONTENT_FILE = "content.safetensors"
DOCUMENTS_FILE = "documents.safetensors"

TRAIN, VAL, TEST = range(3)
NO_ITEM = -1
"""Pads a list of fewer than k items. Before preprocessing, it is also the item of a search."""
