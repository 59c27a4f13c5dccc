"""Typed values in text: numbers, dates, clock times and letter case, by locale."""
