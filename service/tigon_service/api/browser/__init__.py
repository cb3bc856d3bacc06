"""What lets a shop's page call Tigon itself: tokens, their limits, CORS and `/client.js`."""
