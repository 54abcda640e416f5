# What a page loads by itself. A browser asks for many of these at once, and some may be missing.
[DEFAULT]
assets = *.png *.jpg *.jpeg *.gif *.webp *.avif *.svg *.ico *.css *.js *.mjs *.map *.woff *.woff2 *.ttf *.otf *.eot
         *.mp4 *.webm *.mp3 *.ts *.m4s *.m3u8 *.vtt *.pbf *.webmanifest /robots.txt /.well-known/*
