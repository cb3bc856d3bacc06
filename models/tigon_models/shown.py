"""What a shown list is, to the counts, to training and to the service alike."""

from tigon_models.timestamps import MINUTE

MAX_SHOWN_ITEMS = 200  # of one list
RELOAD_WINDOW = 5 * MINUTE  # an item that a user is shown again this soon was shown once
CLICK_WINDOW = 30 * MINUTE  # an event this soon after a list is a click on it
