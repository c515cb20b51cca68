"""The diagnosis of several launches that share buffers."""
