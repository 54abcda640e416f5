# Included by patterns.conf.
