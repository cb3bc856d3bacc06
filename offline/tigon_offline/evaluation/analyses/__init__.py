"""The papers' analyses of where a model does well."""
