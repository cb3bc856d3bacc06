"""The items that a model can recommend: trained, registered and edited."""
