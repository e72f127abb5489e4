"""Scoring past one machine: on a Ray cluster, and over the exports of several collectors."""
