//! A small seeded model on every backend, against the CPU. `check.py` holds the CPU to `transformers`.

use serde_json::json;
use warpsmith::{Checkpoint, Device, DeviceKind, Float, bf16};
use warpsmith_check::on_every_backend;

use crate::config::Config;
use crate::generate::{Generation, Sampling, perplexity};
use crate::linear::Linear;
use crate::model::Llama;
use crate::time::seeded_q4_k;

on_every_backend!(steps_follow_the_cpu_in_one_graph, halves_stay_near_f32);

const PROMPT: [i64; 20] =
    [3, 14, 15, 92, 65, 35, 89, 79, 32, 38, 46, 26, 43, 38, 32, 79, 50, 28, 84, 19];

fn tiny<T: Float>(device: &Device) -> Llama<T> {
    Llama::load(&Checkpoint::seeded(device, 1), &Config::preset("tiny").unwrap(), 40).unwrap()
}

fn steps_follow_the_cpu_in_one_graph(device: &Device) {
    let answer = |device: &Device| {
        let (mut model, mut how) = (tiny::<f32>(device), Sampling::default());
        how.temperature = 1.0;
        let mut generation = Generation::start(device, &mut model, &PROMPT, how).unwrap();
        let tokens: Vec<_> = (0..10).map(|_| generation.next_token().unwrap()).collect();
        if device.info().kind != DeviceKind::Cpu {
            assert_eq!(generation.fallback_reason(), None);
        }
        tokens
    };
    let copies = device.memory_stats().copies_on_write;
    let tokens = answer(device);
    assert!(tokens.iter().any(|&token| token != tokens[0]));
    assert_eq!((tokens, device.memory_stats().copies_on_write), (answer(&Device::cpu()), copies));
}

fn halves_stay_near_f32(device: &Device) {
    let exact = perplexity(&Device::cpu(), &mut tiny::<f32>(&Device::cpu()), &PROMPT).unwrap();
    let rounded = perplexity(device, &mut tiny::<bf16>(device), &PROMPT).unwrap();
    assert!((rounded / exact - 1.0).abs() < 0.02, "{rounded} against {exact}");
}

#[test]
fn seeded_blocks_have_rows_of_mean_0_and_length_1() {
    let weights = Checkpoint::seeded(&Device::cpu(), 1);
    let Ok(Linear::<f32>::Quantized(blocks)) = seeded_q4_k(&weights, [64, 2048]) else {
        panic!("the matrix is not in blocks");
    };
    let values = blocks.dequantize::<f32>().unwrap().to_vec().unwrap();
    let mean = values.iter().sum::<f32>() / values.len() as f32;
    let length = (values.iter().map(|value| value * value).sum::<f32>() / 64.0).sqrt();
    assert!(mean.abs() < 1e-3 && (length - 1.0).abs() < 0.01, "{mean} and {length}");
    assert!(seeded_q4_k::<f32>(&weights, [64, 576]).is_err());
}

#[test]
fn what_is_not_known_is_refused_by_name() {
    let good = json!({
        "model_type": "llama", "num_hidden_layers": 1, "vocab_size": 9, "hidden_size": 8, "intermediate_size": 8,
        "num_attention_heads": 2, "max_position_embeddings": 9, "rms_norm_eps": 1e-5,
    });
    assert_eq!(Config::from_json(&good).unwrap().frequencies, [1.0, 0.01]);
    for (key, value, cause) in [
        ("model_type", json!("gpt2"), "architecture is \"gpt2\""),
        ("hidden_act", json!("gelu"), "hidden_act"),
        ("attention_bias", json!(true), "attention_bias"),
        ("rope_scaling", json!({"rope_type": "yarn"}), "yarn"),
        ("num_attention_heads", json!(0), "the heads"),
    ] {
        let mut bad = good.clone();
        bad[key] = value;
        let message = Config::from_json(&bad).err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
