"""The search for fixes: a short beam over chains of transforms and their parameters."""
