"""Shares one launch among several devices."""
