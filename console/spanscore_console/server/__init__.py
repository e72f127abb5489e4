"""The web server behind `spanscore serve`: the receivers, and the place where pages and the API are mounted."""
